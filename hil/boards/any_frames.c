/* For Frama-C: each call, on any frame and any time, from any state at all. That covers every
 * sequence of calls. Only the callback is taken to be sound.
 */
#include "iceman.h"

static volatile uint32_t any;
static volatile iceman_frame_t any_frame;
static volatile iceman_state_t any_state;
static iceman_state_t state;

static void read_event(void *user, const iceman_event_t *event)
{
    (void)user;
    any = event->time_us ^ event->id ^ event->count;
    any = event->context[any % ICEMAN_CONTEXT_BYTES];
}

static iceman_state_t *scrambled(void)
{
    state = any_state;
    state.callback = read_event;
    state.user = NULL;
    return &state;
}

int main(void)
{
    const iceman_frame_t frame = any_frame;
    any = iceman_process(scrambled(), &frame);
    iceman_tick(scrambled(), any);
    iceman_workshop(scrambled(), any, any);
    iceman_reset(scrambled());
    iceman_init(scrambled(), read_event, NULL);
    return 0;
}
