#pragma once

#include "worker/worker_options.h"

namespace tandem::worker {

// Opens the port, loads the models on other threads, and serves them until a stop signal.
// Loading cannot be interrupted, nor can a stuck engine, so a signal during either ends the process
// here.
void run_worker(const WorkerOptions& options, const Loaders& loaders);

}  // namespace tandem::worker
