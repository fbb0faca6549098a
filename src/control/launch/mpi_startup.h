/* The part of a launch that runs MPI's launcher: between the plan and the start it gathers each
 * rank's PMI variables and descriptors from its stub. It keeps the launcher alive until the last
 * rank of the last host has ended. */
#pragma once

#include "control/local_env.h"
#include "control/shim_server.h"
#include "engine/launcher_guard.h"
#include "mpi/launcher.h"

struct launch;

struct mpi_startup {
    struct launch *launch;
    struct local_env local_env;
    size_t home_agent; /* that runs on this machine, or NOBODY */
    /* On the hosts. It is new for each attempt, as a killed agent leaves its directory behind. */
    char *socket_dir;
    char *shim_dir;
    struct capture_cache answers; /* of mpirun and vipu */
    struct launcher_call call;
    struct shim_server *shim_server;
    struct guarded_process launcher;
    bool *has_stub; /* per rank */
    uint32_t awaited;
    struct event *exit_timer;
    bool has_departure;   /* a rank has exited with 0, and was not seen to call MPI_Finalize */
    bool has_unfinalized; /* and it is certain that one did not */
    bool has_failure;
    bool is_stopping;
    bool is_over;
};

struct mpi_startup *mpi_startup_create(struct launch *launch);
void mpi_startup_destroy(struct mpi_startup *mpi);
/* Composes the call, once the plan and the local environment are there. If `answers` is left
 * running, the result does not count, and the launch is told to proceed again later. */
int mpi_startup_compose(struct mpi_startup *mpi, struct error *err);
/* When every rank has its stub, the launch is told that it is planned. */
int mpi_startup_start(struct mpi_startup *mpi, struct error *err);

void mpi_startup_note_pmi_stub(struct mpi_startup *mpi, size_t agent,
                               const struct pmi_ready *pmi_ready);
void mpi_startup_note_shim_command(struct mpi_startup *mpi, size_t agent,
                                   const struct shim_command_done *done);
void mpi_startup_note_rank_ended(struct mpi_startup *mpi, uint32_t rank, bool succeeded);
void mpi_startup_note_departure(struct mpi_startup *mpi, enum departure departure);
/* Ranks are still using MPI, though another has left. */
void mpi_startup_note_stranded(struct mpi_startup *mpi);
void mpi_startup_note_stop(struct mpi_startup *mpi);
/* --start-timeout has passed. */
void mpi_startup_name_late_hosts(struct mpi_startup *mpi);
/* No rank is left anywhere: ends the launcher, and then dismisses the agents. */
void mpi_startup_wind_up(struct mpi_startup *mpi);
bool mpi_startup_is_running(const struct mpi_startup *mpi);
/* How the launcher ended, if it has, and its last words. The caller frees it. */
char *mpi_startup_explain(const struct mpi_startup *mpi);
