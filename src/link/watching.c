#include "link/watching.h"

void wire_rank_progress(struct wire *wire, struct rank_progress *metrics)
{
    struct progress *progress = &metrics->progress;
    struct bytes unit = {progress->unit, strlen(progress->unit)};
    wire_number(wire, &metrics->rank);
    wire_flag(wire, &progress->has_step);
    wire_flag(wire, &progress->has_loss);
    wire_wide(wire, &progress->step);
    wire_wide(wire, &progress->last_step);
    wire_real(wire, &progress->loss);
    wire_real(wire, &progress->rate);
    wire_real(wire, &progress->seconds_left);
    wire_bytes(wire, &unit);
    wire->broken = wire->broken || unit.length >= sizeof progress->unit ||
                   memchr(unit.data, '\0', unit.length);
    if (wire->mode == WIRE_READ && !wire->broken)
        memcpy(progress->unit, unit.data, unit.length);
}

void wire_matched(struct wire *wire, struct matched *matched)
{
    wire_number(wire, &matched->rank);
    wire_number(wire, &matched->pattern);
    wire_text(wire, &matched->line);
}

void wire_sample_request(struct wire *wire, struct sample_request *request)
{
    wire_number(wire, &request->round);
    wire_number(wire, &request->most_arrivals);
    wire_numbers(wire, &request->profiled);
    wire_list(wire, &request->devices);
}

static void describe_usage(struct wire *wire, void *item)
{
    struct rank_usage *usage = item;
    wire_number(wire, &usage->rank);
    wire_number(wire, &usage->state);
    wire_number(wire, &usage->cpu_percent);
    wire_number(wire, &usage->memory_mb);
    wire_number(wire, &usage->peak_mb);
}

void wire_sampled(struct wire *wire, struct sampled *sampled)
{
    wire_micros(wire, &sampled->heard);
    wire_micros(wire, &sampled->answered);
    sampled->usages =
        wire_array(wire, sampled->usages, &sampled->count, sizeof *sampled->usages, describe_usage);
    wire_real(wire, &sampled->growth.bytes_per_second);
    wire_millis(wire, &sampled->growth.time_left);
    wire_number(wire, &sampled->growth.rank);
    wire_number(wire, &sampled->growth.limit);
    wire_flag(wire, &sampled->ranks_end_at_once);
    wire->broken = wire->broken || sampled->growth.limit > MEMORY_LIMIT_ADDRESSES;
}

static void describe_arrivals(struct wire *wire, struct arrivals *arrivals)
{
    wire_number(wire, &arrivals->round);
    wire_number(wire, &arrivals->rank);
    wire_wide(wire, &arrivals->group);
    wire_number(wire, &arrivals->first);
    wire_micros(wire, &arrivals->now);
    wire_numbers(wire, &arrivals->ages);
    wire_numbers(wire, &arrivals->durations);
    wire_number(wire, &arrivals->cost);
}

static void describe_profile(struct wire *wire, struct profile *profile)
{
    wire_number(wire, &profile->span_ms);
    wire_number(wire, &profile->core_wait_ms);
    wire_number(wire, &profile->throttled_ms);
    wire_number(wire, &profile->collecting_ms);
    wire_number(wire, &profile->samples);
    wire_number(wire, &profile->loader_samples);
    wire_number(wire, &profile->io_samples);
    wire_list(wire, &profile->places);
    wire_numbers(wire, &profile->place_samples);
    wire_optional_text(wire, &profile->slowed_device);
}

void wire_arrivals_answer(struct wire *wire, struct arrivals_answer *answer)
{
    describe_arrivals(wire, &answer->arrivals);
    describe_profile(wire, &answer->profile);
}

void wire_debugger_news(struct wire *wire, struct debugger_news *news)
{
    wire_number(wire, &news->rank);
    wire_number(wire, &news->state);
    wire_text(wire, &news->place);
}

void wire_debugger_input(struct wire *wire, struct debugger_input *input)
{
    wire_number(wire, &input->rank);
    wire_bytes(wire, &input->line);
}

void arrivals_free(struct arrivals *arrivals)
{
    describe_arrivals(&(struct wire){.mode = WIRE_FREE}, arrivals);
    *arrivals = (struct arrivals){0};
}

struct profile profile_copy(const struct profile *profile)
{
    struct profile copy = *profile;
    copy.places = (struct strv){0};
    copy.place_samples = (struct numbers){0};
    copy.slowed_device = str_copy_or_null(profile->slowed_device);
    strv_add_all(&copy.places, &profile->places);
    for (size_t i = 0; i < profile->place_samples.count; i++)
        numbers_add(&copy.place_samples, profile->place_samples.items[i]);
    return copy;
}

void profile_free(struct profile *profile)
{
    describe_profile(&(struct wire){.mode = WIRE_FREE}, profile);
    *profile = (struct profile){0};
}
