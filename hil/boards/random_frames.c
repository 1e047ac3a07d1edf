/* For the sanitizers: random frames, many of them mutations of the self-test's known ones. */
#include <stdlib.h>

#include "iceman.c"

static uint32_t next(void)
{
    static uint32_t x = 2463534242U;
    x ^= x << 13;
    x ^= x >> 17;
    x ^= x << 5;
    return x;
}

static void count_event(void *user, const iceman_event_t *event)
{
    *(uint32_t *)user += event->count;
}

int main(void)
{
    /* On the heap, so that a step past either end is caught. */
    iceman_state_t *const state = malloc(sizeof *state);
    iceman_frame_t *const frame = malloc(sizeof *frame);
    uint32_t reported = 0U;
    uint32_t now_us = 0U;
    iceman_init(state, count_event, &reported);
    for (uint32_t n = 0U; n < 300000U; ++n) {
        *frame = known_frames[next() % KNOWN_FRAMES];
#ifdef MESSAGES
        const message_t *const message = &messages[next() % MESSAGES];
        frame->id = message->key;
        frame->flags = message->key >= EXTENDED_BIT ? ICEMAN_FLAG_EXTENDED : 0U;
        frame->channel = message->channel;
        frame->length = message->width;
#endif
        frame->time_us = now_us += next() % 200U;
        for (uint32_t changes = next() % 4U == 0U ? 99U : next() % 3U; changes != 0U; --changes) {
            ((uint8_t *)frame)[next() % sizeof *frame] = (uint8_t)next();
        }
        (void)iceman_process(state, frame);
        iceman_tick(state, next() % 64U == 0U ? next() : now_us);
        if (next() % 50000U == 0U) {
            iceman_reset(state);
        }
    }
    free(frame);
    free(state);
    return reported != 0U ? 0 : 3;
}
