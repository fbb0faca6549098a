#include "diagnose/known_errors.h"

#include "base/mem.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>

// clang-format off
#define ANY(...) (const char *const[]){__VA_ARGS__, NULL}
#define OWN ERROR_CLASS_OWN_ERROR
#define PEER ERROR_CLASS_BLAMES_PEER
#define LESS_MEMORY "use fewer ranks or data loader workers on a host, or ask for more memory"
#define LEAVE_OUT "leave the host out with --exclude, and tell its administrator"
#define JAX_TASK "(?:/job:\\w+/replica:\\d+/task:)?(\\d+)"

/* The first entry that fits wins. A message is an exception with all its lines, or a line of a log. */
static const struct known_error known_errors[] = {
    /* torch.distributed.checkpoint raises the errors of the ranks that failed in every rank. */
    {"lost-peer", PEER, .signs = ANY("CheckpointException ranks:"), .ranks = "dict_keys\\(\\[([\\d, ]+)"},

    /* Errors of a rank's own. They come first, as a watchdog's or a peer's words may wrap them. */
    {"locked-memory", OWN, "as memory could not be locked for the network",
     "raise 'ulimit -l' on the hosts; in Docker, give --ulimit memlock=-1",
     .signs = ANY("ibv_reg_mr", "ibv_create_cq failed", "ibv_create_qp failed"),
     .context = ANY("Cannot allocate memory", "Resource temporarily unavailable")},
    {"device-memory", OWN, "out of device memory",
     "lower the batch, or see with 'rankrun check' whether something else is on the device",
     .signs = ANY("CUDA out of memory", "HIP out of memory", "XPU out of memory", "OutOfMemoryError",
                  "Allocation on device", "CUDA error: out of memory", "HIP error: out of memory",
                  "CUDA_ERROR_OUT_OF_MEMORY", "ErrorOutOfMemory", "cudaErrorMemoryAllocation",
                  "BLAS_STATUS_ALLOC_FAILED", "CUDNN_STATUS_ALLOC_FAILED", "OOM when allocating tensor",
                  "RESOURCE_EXHAUSTED: Out of memory", "cudaMalloc failed: out of memory",
                  "'out of memory'", "Failed to CUDA malloc", "Failed to CUDA calloc",
                  "[CUDA]: out of memory"),
     .context = ANY("CUDA", "cuda", "Cuda", "HIP", "hip", "XPU", "GPU", "device", "torch", "BLAS",
                    "CUDNN", "tensor", "RESOURCE_EXHAUSTED"),
     .is_lack_of_memory = true},
    {"shared-memory", OWN, "out of shared memory",
     "give /dev/shm more room, as with docker's --shm-size, or use fewer data loader workers",
     .signs = ANY("insufficient shared memory", "out of shared memory", "to file </torch_",
                  "for file </torch_", "Error while creating shared memory",
                  "failed to extend /dev/shm", "failed to create shared memory")},
    {"host-memory", OWN, "out of the host's memory", LESS_MEMORY,
     .signs = ANY("MemoryError", "can't allocate memory", "Cannot allocate memory", "std::bad_alloc"),
     .is_lack_of_memory = true},
    {"host-memory", OWN, "as a data loader worker was killed, most likely for lack of the host's memory",
     LESS_MEMORY, .signs = ANY("is killed by signal: Killed")},
    {"worker-crash", OWN, "as a data loader worker crashed", "run once with num_workers=0, and with -e PYTHONFAULTHANDLER=1, to see where",
     .signs = ANY("segmentation fault encountered in worker", "is killed by signal: Segmentation fault")},
    {"stopped", ERROR_CLASS_NONE, .signs = ANY("is killed by signal: Terminated", "KeyboardInterrupt",
                                              "CUDA error: driver shutting down")},
    {"device-fault", OWN, "after a fault of its device or of NVLink",
     "if it happens there again, " LEAVE_OUT,
     .signs = ANY("peer GPU memory over nvlink", "uncorrectable NVLink error", "Failed to bind NVLink SHARP",
                  "busy or unavailable"),
     .may_be_hosts_fault = true},
    {"device-fault", OWN, "after a fault of its device", LEAVE_OUT,
     .signs = ANY("uncorrectable ECC error", "CUDA_ERROR_ECC_UNCORRECTABLE", "fallen off the bus",
                  "GPU is lost", "HW Exception by GPU", "system not yet initialized"),
     .is_hosts_fault = true},
    {"device-code", OWN, "after an error in device code",
     "the traceback may be of a later line; find the right one with -e CUDA_LAUNCH_BLOCKING=1",
     .signs = ANY("illegal memory access", "device-side assert triggered", "misaligned address",
                  "an illegal instruction was", "unspecified launch failure", "CUDA_ERROR_ILLEGAL_ADDRESS",
                  "Memory access fault by GPU"),
     .may_be_hosts_fault = true},
    {"device-number", OWN, "having chosen the wrong device",
     "choose it by LOCAL_RANK, and compare with 'rankrun plan'",
     .signs = ANY("invalid device ordinal", "Duplicate GPU detected", "Multiple Ranks are using the same GPU")},
    {"driver", OWN, "for want of a driver that fits", "compare the hosts' drivers with 'rankrun check'",
     .signs = ANY("driver version is insufficient", "Found no NVIDIA driver",
                  "NVIDIA driver on your system is too old", "Driver/library version mismatch")},
    {"network-card", OWN, "after a fault of its network card", LEAVE_OUT,
     .signs = ANY("async fatal event"), .context = ANY("NET/IB"), .is_hosts_fault = true},
    {"network-interface", OWN, "as it found no network interface to use", "name one with --iface",
     .signs = ANY("no socket interface found", "no interface found", "Unable to find address for",
                  "Unable to find interface for")},
    {"disk-full", OWN, "on a full disk", "make room, or write elsewhere",
     .signs = ANY("No space left on device", "Disk quota exceeded")},
    {"disk-full", OWN, "as it could not write a file",
     "look for a full disk or an exceeded quota; make room, or write elsewhere",
     .signs = ANY("PytorchStreamWriter failed", "unexpected pos "), .context = ANY("inline_container", "Pytorch")},
    {"damaged-checkpoint", OWN, "as a checkpoint is damaged or not fully written",
     "load an earlier one, and let ranks wait for the rank that saves",
     .signs = ANY("PytorchStreamReader failed")},
    {"restore-location", OWN, "as torch.load was told to load to \"cpu:0\", which it does not know",
     "pass map_location=\"cpu\"; for Hugging Face's Trainer on CPUs, see allow_resuming_on_cpus in the fine-tune example",
     .signs = ANY("how to restore data location"), .context = ANY("tagged with cpu:")},
    {"open-files", OWN, "out of file descriptors", "raise the limit with --setup 'ulimit -n 65536'",
     .signs = ANY("Too many open files", "received 0 items of ancdata")},
    {"port-in-use", OWN, "as a port was in use",
     "let the program take MASTER_PORT as it finds it, and drop --master-port",
     .signs = ANY("Address already in use", "address already in use", "EADDRINUSE")},
    {"missing-module", OWN, "for want of a module",
     "install it, or choose an environment with --venv; 'rankrun check' compares the hosts",
     .signs = ANY("ModuleNotFoundError")},
    {"unused-parameters", OWN, "as some parameters got no gradient",
     "use every parameter in the loss, or give DistributedDataParallel find_unused_parameters=True",
     .signs = ANY("Expected to have finished reduction in the prior iteration")},
    {"mpi-abort", ERROR_CLASS_ABORTED, .signs = ANY("application called MPI_Abort", "MPI_ABORT was invoked")},

    /* The rank that prints these has noticed the fault, and need not have caused it. */
    {KNOWN_ERROR_MISMATCH, PEER, "as the ranks did not call the same collectives",
     "make every rank take the same branches, with the same model and sizes",
     .signs = ANY("Detected mismatch between collectives", "op.preamble.length <= op.nbytes",
                  "collective mismatch error", "essage truncated", "DDP expects same model across all ranks",
                  "of the same param in process 0", ": One rank had type", ": One rank did an",
                  ": One rank sent a tensor"),
     .blames_no_rank = true},
    {"fabric", PEER, "after an error of the network fabric",
     "have the links and switches between the hosts checked; 'rankrun check' measures them",
     .signs = ANY("Got completion from peer", "Got completion with error", "Got CQE with error",
                  "ibv_modify_qp failed", "Transport retry count exceeded", "NET/OFI Request"),
     .blames_no_rank = true},

    /* Victims that say whom they waited for. */
    {"lost-peer", PEER, .signs = ANY("ncclUniqueId from ["), .ranks = "ncclUniqueId from \\[(\\d+)"},
    {"lost-peer", PEER, .signs = ANY("failed to pass monitoredBarrier"), .ranks = "Ranks? ([\\d, ]+) failed to pass"},
    {"lost-peer", PEER, .signs = ANY("To our best knowledge"),
     .ranks = "\\[([\\d, ]+)\\] (?:are the lagging|finished collective #\\d+, but didn't join)"},
    {"lost-peer", PEER, .signs = ANY("Missing ranks:"), .ranks = " (\\d+)!?: \\["},
    {"lost-peer", PEER, .signs = ANY("[missing ranks: "), .ranks = "\\[missing ranks: ([\\d, ]+)"},
    {"lost-peer", PEER, .signs = ANY("Communication error with rank"), .ranks = "error with rank (\\d+)"},
    /* A task that fails waits at this barrier too, and then names all the others. */
    {"lost-peer", PEER, .signs = ANY("Shutdown barrier", "Id: Shutdown", "::Shutdown::")},
    {"lost-peer", PEER, .signs = ANY("stopped sending heartbeats", "timed out task names"),
     .ranks = "(?:heartbeats\\):|task names:|\\G(?!^)) +" JAX_TASK "(?= |$)"},
    {"lost-peer", PEER, .signs = ANY(" heartbeat timeout. This indicates"), .ranks = JAX_TASK " heartbeat timeout"},

    /* Other victims, and ranks that were told of another's failure. */
    {"lost-peer", PEER,
     .signs = ANY("collective operation timeout", "timed out in blocking wait", "detected by watchdog at work",
                  "Timeout at NCCL work", "dump signal", "remote error detected from rank",
                  "remote process exited", "ncclRemoteError", "communicator was aborted",
                  "watchdog got stuck", "Heartbeat monitor timed out", "Terminating the process after attempting to dump",
                  "Socket Timeout", "wait timeout after", "seconds waiting for clients", "store based barrier",
                  "The client socket has timed out", "failed to connect to any network address",
                  "failed to recv, got 0 bytes", "Connection was likely closed", "monitoredBarrier",
                  "DistNetworkError", "DistStoreError", "connectFullMesh failed", "caused pair closure",
                  "JAX distributed service detected fatal errors", "RPC to coordination service",
                  "error from coordination service", "Horovod has been shut down",
                  "peer process has unexpectedly disconnected", "MPI_ERR_PROC_", "Endpoint timeout")},
    /* A data loader's HTTP client loses connections too, so these need a library's name. */
    {"lost-peer", PEER,
     .signs = ANY("closed by peer", "reset by peer", "by remote peer", "Connection refused", "Broken pipe",
                  "Timed out", "timed out", "Read timeout", "Write timeout", "Connect timeout", "ocket closed",
                  "unexpectedly closed", "exceeded retries", "retry count", "connection abort",
                  "No route to host", "Process failed", "DEADLINE_EXCEEDED"),
     .context = ANY("gloo", "Gloo", "NCCL", "nccl", "RCCL", "c10d", "TCPStore", "torch.distributed",
                    "rendezvous.py", "parallel/distributed.py", "Horovod", "UCX", "ucx", "btl_tcp", "MPIDI",
                    "MPI_", "CoordinationService", "jax/_src/distributed")},

    {"exception", OWN, .is_vague = true,
     .signs = ANY("exited unexpectedly", "unhandled cuda error", "unhandled system error", "NCCL error",
                  "NCCL Error", "CUBLAS_STATUS_", "CUDNN_STATUS_")},
};
// clang-format on

static bool starts_a_word(const char *text, const char *const *names)
{
    for (; text && *names; names++)
        for (const char *at = text; (at = strstr(at, *names)); at++)
            if (at == text || !islower((unsigned char)at[-1]) || isupper((unsigned char)*at))
                return true;
    return false;
}

const struct known_error *known_errors_find(const char *message, const char *frame,
                                            const struct known_error *after)
{
    for (const struct known_error *own = after ? after + 1 : known_errors;
         own < known_errors + COUNT_OF(known_errors); own++)
        if (text_holds_any(message, own->signs) &&
            (!own->context || starts_a_word(message, own->context) ||
             starts_a_word(frame, own->context)))
            return own;
    return NULL;
}

uint32_t known_errors_number(const struct known_error *error)
{
    return error ? (uint32_t)(error - known_errors) + 1 : 0;
}

const struct known_error *known_errors_get(uint32_t number)
{
    return number && number <= COUNT_OF(known_errors) ? &known_errors[number - 1] : NULL;
}
