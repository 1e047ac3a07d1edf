/* Opens the generated library's insides to ctypes. */
#include "iceman.c"

size_t state_size(void)
{
    return sizeof(iceman_state_t);
}

void grade_rows(const int32_t *rows, size_t count, uint8_t *levels)
{
    for (size_t i = 0U; i < count; ++i) {
        feature_t x[FEATURES];
        for (size_t f = 0U; f < FEATURES; ++f) {
            x[f] = (feature_t)*rows++;
        }
        levels[i] = (uint8_t)grade(x);
    }
}

void run_frames(iceman_state_t *state, const iceman_frame_t *frames, size_t count, bool ticking,
                uint8_t *levels)
{
    for (size_t i = 0U; i < count; ++i) {
        if (ticking) {
            iceman_tick(state, frames[i].time_us);
        }
        levels[i] = iceman_process(state, &frames[i]);
    }
}

#ifdef MESSAGES
void track_frames(iceman_state_t *state, const iceman_frame_t *frames, size_t count, feature_t *rows)
{
    for (size_t i = 0U; i < count; ++i) {
        read_features(state, &frames[i], rows + i * FEATURES);
    }
}
#endif
