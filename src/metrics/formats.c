#include "metrics/formats.h"

// clang-format off
const struct format formats[FORMAT_COUNT] = {
    [FORMAT_PATTERN]       = {"metric", "the matches of --metric", .unit = ""},
    [FORMAT_TF_CNN_TOTAL]  = {"tf_cnn", "tf_cnn_benchmarks' total", "images/s",
                              .is_total = true, .steps = FORMAT_TF_CNN_STEP},
    [FORMAT_TF_CNN_STEP]   = {"tf_cnn", "tf_cnn_benchmarks' steps", "images/s",
                              .is_per_rank = true, .awaits_total = true},
    [FORMAT_HOROVOD_TOTAL] = {"horovod", "Horovod's total", "images/s",
                              .is_total = true, .steps = FORMAT_HOROVOD_STEP},
    [FORMAT_HOROVOD_STEP]  = {"horovod", "Horovod's iterations", "images/s",
                              .is_per_rank = true, .awaits_total = true},
    [FORMAT_MXNET]         = {"mxnet", "MXNet's Speed lines", .unit = "samples/s"},
    [FORMAT_TIME_HISTORY]  = {"timehistory", "TimeHistory lines", .unit = "examples/s"},
    [FORMAT_MLPERF]        = {"mlperf", "MLPerf's records", .unit = "s"},
    [FORMAT_JSON_TOTAL]    = {"json", "the Hugging Face Trainer's total", "samples/s",
                              .is_total = true, .steps = FORMAT_JSON_AVERAGE},
    [FORMAT_JSON]          = {"json", .lines = "JSON lines"},
    [FORMAT_JSON_AVERAGE]  = {"json", "running averages", .awaits_total = true},
    [FORMAT_KERAS]         = {"keras", "Keras's epochs", .is_per_rank = true},
    [FORMAT_TQDM]          = {"tqdm", "tqdm's bars", .is_per_rank = true},
    [FORMAT_STEP_RATE]     = {"steps", .lines = "the rates in lines with a step"},
    [FORMAT_STEP_TIME]     = {"steps", "the times in lines with a step", .unit = "ms/step"},
};
// clang-format on
