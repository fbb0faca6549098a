/* One message for each entry of the table. A new entry gets a line here. */
#include "unit.h"

#include "diagnose/known_errors.h"

static const char *const examples[][2] = {
    {"lost-peer", "CheckpointException ranks:dict_keys([2])"},
    {"locked-memory", "Call to ibv_reg_mr failed with error Cannot allocate memory"},
    {"device-memory", "torch.OutOfMemoryError: Allocation on device 0 would exceed allowed memory"},
    {"device-memory", "NCCL WARN Cuda failure 'out of memory'"},
    {"shared-memory", "Unexpected bus error encountered in worker. This might be caused by "
                      "insufficient shared memory (shm)."},
    {"host-memory", "OSError: [Errno 12] Cannot allocate memory"},
    {"host-memory", "DataLoader worker (pid 7) is killed by signal: Killed."},
    {"worker-crash", "ERROR: Unexpected segmentation fault encountered in worker."},
    {"stopped", "DataLoader worker (pid 7) is killed by signal: Terminated."},
    {"device-fault", "CUDA error: uncorrectable NVLink error detected during the execution"},
    {"device-fault", "CUDA error: uncorrectable ECC error encountered"},
    {"device-code", "CUDA error: device-side assert triggered"},
    {"device-number", "Multiple Ranks are using the same GPU/Partition"},
    {"driver", "CUDA driver version is insufficient for CUDA runtime version"},
    {"network-card", "NET/IB : mlx5_0:1 async fatal event: device fatal"},
    {"network-interface", "Bootstrap : no socket interface found"},
    {"disk-full", "OSError: [Errno 122] Disk quota exceeded"},
    {"disk-full", "PytorchStreamWriter failed writing file data/1: file write failed"},
    {"damaged-checkpoint", "PytorchStreamReader failed reading zip archive"},
    {"restore-location", "RuntimeError: don't know how to restore data location of "
                         "torch.storage.UntypedStorage (tagged with cpu:0)"},
    {"open-files", "RuntimeError: received 0 items of ancdata"},
    {"port-in-use", "name: EADDRINUSE, message: address already in use"},
    {"missing-module", "ModuleNotFoundError: No module named 'x'"},
    {"unused-parameters", "Expected to have finished reduction in the prior iteration"},
    {"mpi-abort", "MPI_ABORT was invoked on rank 1"},
    {"collective-mismatch", "op.preamble.length <= op.nbytes. 8 vs 4"},
    {"fabric", "NET/IB : Got completion from peer 192.0.2.1<4> with error 12"},
    {"lost-peer", "retrieving ncclUniqueId from [0] via c10d"},
    {"lost-peer", "Rank 1 failed to pass monitoredBarrier in 5 ms"},
    {"lost-peer", "To our best knowledge, [2] are the lagging ranks"},
    {"lost-peer", "Missing ranks: 2: [grad]"},
    {"lost-peer", "grad [missing ranks: 2]"},
    {"lost-peer", "Communication error with rank 2"},
    {"lost-peer", "Shutdown barrier has failed"},
    {"lost-peer", "The following tasks are unhealthy (stopped sending heartbeats): "
                  "/job:jax_worker/replica:0/task:1"},
    {"lost-peer", "Task /job:jax_worker/replica:0/task:1 heartbeat timeout. This indicates that "
                  "the remote task has failed"},
    {"lost-peer", "Watchdog caught collective operation timeout"},
    {"lost-peer", "[gloo/pair.cc:1] Connection closed by peer"},
    {"exception", "NCCL error in: utils.hpp:1, unhandled system error"},
};

TEST(each_message_finds_its_entry_and_each_entry_is_found)
{
    bool is_found[COUNT_OF(examples) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        const struct known_error *found = known_errors_find(examples[i][1], NULL, NULL);
        assert_string_equal(found ? found->name : examples[i][1], examples[i][0]);
        is_found[known_errors_number(found)] = true;
    }
    for (uint32_t number = 1; known_errors_get(number); number++)
        assert_string_equal(number <= COUNT_OF(examples) && is_found[number]
                                ? ""
                                : known_errors_get(number)->signs[0],
                            "");
}

TEST(common_words_need_a_librarys_name)
{
    assert_null(known_errors_find("Connection reset by peer", "File \"http/client.py\"", NULL));
    assert_non_null(known_errors_find("Connection reset by peer",
                                      "File \"torch/distributed/distributed_c10d.py\"", NULL));
}

RUN_TESTS(cmocka_unit_test(each_message_finds_its_entry_and_each_entry_is_found),
          cmocka_unit_test(common_words_need_a_librarys_name))
