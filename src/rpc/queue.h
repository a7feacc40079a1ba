#pragma once

// Only this folder's sources include this, since gRPC's headers are slow to compile.

#include <grpcpp/completion_queue.h>
#include <grpcpp/support/byte_buffer.h>

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "rpc/status.h"

namespace tandem::rpc {

// Runs the continuations of gRPC's operations on a thread of its own. One lock covers them and the
// state of all their calls. (gRPC 1.51's callback API would do this, but sleeps for 100 ms when
// idle.)
class Queue {
 public:
  using Continuation = std::function<void(bool ok)>;

  explicit Queue(std::unique_ptr<grpc::CompletionQueue> queue);
  ~Queue() { close(); }
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  [[nodiscard]] grpc::CompletionQueue* get() const { return queue_.get(); }
  [[nodiscard]] std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

  // These two need the lock. No operation may start once the queue is closed.
  [[nodiscard]] void* then(Continuation continuation);
  [[nodiscard]] bool closed() const { return closed_; }

  // Waits for the operations under way, and drops their continuations.
  void close();

 private:
  struct Tag {
    Continuation continuation;
    std::list<Tag>::iterator place;
  };

  void run();

  std::unique_ptr<grpc::CompletionQueue> queue_;
  std::mutex mutex_;
  std::list<Tag> tags_;
  bool closed_ = false;
  std::thread thread_;
};

// Sends gRPC's own messages to the debug log.
void capture_library_log();

grpc::ByteBuffer to_buffer(const std::string& bytes);
std::string take_bytes(grpc::ByteBuffer& buffer);
Metadata copy_of(const std::multimap<grpc::string_ref, grpc::string_ref>& metadata);

}  // namespace tandem::rpc
