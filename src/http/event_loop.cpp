#include "http/event_loop.h"

// Asio 1.81 uses std::exchange without including it.
#include <utility>
//
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <optional>

#include "base/error.h"

namespace tandem::http {
namespace {

namespace asio = boost::asio;
using Executor = asio::io_context::executor_type;
using Descriptor = asio::posix::basic_stream_descriptor<Executor>;
using boost::system::error_code;

}  // namespace

struct EventLoop::State {
  asio::io_context context{1};
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}
EventLoop::~EventLoop() = default;

void EventLoop::run() {
  const auto keep_running = asio::make_work_guard(state_->context);
  state_->context.run();
}

void EventLoop::post(std::function<void()> callback) {
  asio::post(state_->context, std::move(callback));
}

void EventLoop::stop() { state_->context.stop(); }

struct Timer::State : std::enable_shared_from_this<State> {
  State(asio::io_context& context, std::function<void()> on_due)
      : alarm(context), callback(std::move(on_due)) {}

  // An alarm that is set too early is left to fire, and is then set again.
  void arm() {
    if (armed && alarm.expiry() <= *due) return;
    armed = true;
    alarm.expires_at(*due);
    alarm.async_wait([weak = weak_from_this()](const error_code& cancelled) {
      if (const auto self = weak.lock(); self && !cancelled) self->ring();
    });
  }

  void ring() {
    armed = false;
    if (!due) return;
    if (*due > Clock::now()) {
      arm();
      return;
    }
    due.reset();
    callback();
  }

  asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor> alarm;
  std::function<void()> callback;
  std::optional<Clock::time_point> due;
  bool armed = false;
};

Timer::Timer(EventLoop& loop, std::function<void()> callback)
    : state_(std::make_shared<State>(loop.state_->context, std::move(callback))) {}

void Timer::set(Clock::duration from_now) {
  state_->due = Clock::now() + from_now;
  state_->arm();
}

void Timer::cancel() { state_->due.reset(); }
bool Timer::is_set() const { return state_->due.has_value(); }

struct Watch::State : std::enable_shared_from_this<State> {
  State(asio::io_context& context, std::function<void()> on_ready)
      : descriptor(context), callback(std::move(on_ready)) {}

  void await(Descriptor::wait_type readiness, bool State::* waiting) {
    if (std::exchange(this->*waiting, true)) return;
    descriptor.async_wait(readiness, [weak = weak_from_this(), waiting](const error_code&) {
      if (const auto self = weak.lock()) {
        (*self).*waiting = false;
        self->callback();
      }
    });
  }

  Descriptor descriptor;
  std::function<void()> callback;
  bool reading = false;
  bool writing = false;
};

Watch::Watch(EventLoop& loop, int descriptor, std::function<void()> callback)
    : state_(std::make_shared<State>(loop.state_->context, std::move(callback))) {
  error_code error;
  if (state_->descriptor.assign(descriptor, error)) {
    ::close(descriptor);
    fail("cannot watch a socket: {}.", error.message());
  }
}

int Watch::descriptor() const { return state_->descriptor.native_handle(); }
void Watch::await_readable() { state_->await(Descriptor::wait_read, &State::reading); }
void Watch::await_writable() { state_->await(Descriptor::wait_write, &State::writing); }

}  // namespace tandem::http
