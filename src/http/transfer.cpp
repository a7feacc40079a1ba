#include "http/transfer.h"

#include <array>
#include <utility>

#include "http/response_parser.h"

namespace tandem::http {
namespace {

constexpr int kTransferStepsPerTurn = 8;  // Then the other connections get their turn.
constexpr size_t kTransferReadBytes = 32 << 10;
constexpr Clock::duration kConnectTime = std::chrono::seconds(10);

}  // namespace

class Transfer::State : public std::enable_shared_from_this<State> {
 public:
  State(std::shared_ptr<Client> client, std::string request, Listener& listener)
      : client_(std::move(client)), listener_(&listener), request_(std::move(request)) {}

  // Calls `action` if the transfer is still wanted. An exception from it fails the transfer.
  template <class Action>
  auto callback(Action action) {
    return [weak = weak_from_this(), action](const auto&... arguments) {
      const auto self = weak.lock();
      if (!self || self->listener_ == nullptr) return;
      try {
        std::invoke(action, *self, arguments...);
      } catch (const std::exception& error) {
        if (Listener* listener = self->close()) listener->on_failure(error.what());
      }
    };
  }

  void post(void (State::*action)()) { client_->loop().post(callback(action)); }

  void start() {
    if (auto link = client_->reuse()) {
      reused_ = true;
      use(std::move(link));
    } else {
      client_->find_addresses(callback(&State::connect));
    }
  }

  void pump() {
    for (int step = 0; step < kTransferStepsPerTurn; ++step) {
      if (!link_ || !(send() || receive())) return;
    }
    post(&State::pump);
  }

  Listener* close() {
    link_.reset();
    return std::exchange(listener_, nullptr);
  }

  bool paused = false;

 private:
  void connect(const Lookup::Result& found) {
    if (found.addresses.empty()) fail("cannot find its address: {}", found.fault);
    untried_.assign(found.addresses.rbegin(), found.addresses.rend());
    try_next_address();
  }

  void try_next_address() {
    link_.reset();
    while (!link_) {
      if (untried_.empty()) fail("cannot connect: {}", fault_);
      const Address address = untried_.back();
      untried_.pop_back();
      try {
        link_ = client_->connect(address);
      } catch (const Error& error) {
        fault_ = error.what();
      }
    }
    connect_timer_.emplace(client_->loop(), callback(&State::on_connect_timeout));
    connect_timer_->set(kConnectTime);
    use(std::move(link_));
  }

  void on_connect_timeout() {
    fault_ = "no answer in 10 s";
    try_next_address();
  }

  void use(std::unique_ptr<Client::Link> link) {
    link_ = std::move(link);
    link_->on_ready = callback(&State::pump);
    sent_ = 0;
    may_send_ = true;
    pump();
  }

  // Each returns whether it made progress.
  bool send() {
    if (!may_send_ || sent_ == request_.size()) return false;
    const std::optional<size_t> count =
        link_->socket->write(std::string_view(request_).substr(sent_));
    if (!count) {
      // The server may have answered before it closed.
      may_send_ = false;
      if (sent_ == 0) on_closed();
      return true;
    }
    if (*count > 0) connect_timer_.reset();
    sent_ += *count;
    return *count > 0;
  }

  bool receive() {
    if (paused || sent_ == 0) return false;
    std::array<char, kTransferReadBytes> buffer;
    const std::optional<size_t> count = link_->socket->read(buffer);
    if (!count) {
      on_closed();
      return true;
    }
    if (*count == 0) return false;
    if (!std::exchange(answered_, true)) {
      sent_whole_ = sent_ == request_.size();
      may_send_ = false;
      std::string().swap(request_);
    }
    input_.append(buffer.data(), *count);
    parse();
    return true;
  }

  void parse() {
    if (!has_head_) {
      const std::optional<Response> response = parser_.read_head(input_);
      if (!response) return;
      has_head_ = true;
      ends_at_close_ = response->ends_at_close;
      listener_->on_head(*response);
      if (listener_ == nullptr) return;
    }
    const std::string part = parser_.read_body(input_);
    if (input_.capacity() > kTransferReadBytes / 8) input_.shrink_to_fit();
    if (parser_.done() && parser_.keep_alive() && sent_whole_ && input_.empty()) {
      client_->keep(std::move(link_));
    }
    if (!part.empty()) listener_->on_data(part);
    if (listener_ != nullptr && parser_.done()) close()->on_done();
  }

  void on_closed() {
    fault_ = link_->socket->fault();
    if (ends_at_close_) {
      close()->on_done();
    } else if (!answered_ && std::exchange(reused_, false)) {
      link_.reset();
      client_->find_addresses(callback(&State::connect));
    } else if (sent_ == 0) {
      try_next_address();
    } else {
      fail("the connection broke: {}", fault_);
    }
  }

  std::shared_ptr<Client> client_;
  Listener* listener_;
  std::unique_ptr<Client::Link> link_;
  std::vector<Address> untried_;  // These are in reverse order.
  std::optional<Timer> connect_timer_;
  std::string fault_;
  bool reused_ = false;

  std::string request_;
  size_t sent_ = 0;
  bool may_send_ = true;
  bool sent_whole_ = false;

  ResponseParser parser_;
  std::string input_;
  bool answered_ = false;
  bool has_head_ = false;
  bool ends_at_close_ = false;
};

Transfer::Transfer(std::shared_ptr<Client> client, std::string request, Listener& listener)
    : state_(std::make_shared<State>(std::move(client), std::move(request), listener)) {
  state_->post(&State::start);
}

Transfer::~Transfer() { state_->close(); }

void Transfer::pause() { state_->paused = true; }

void Transfer::resume() {
  if (std::exchange(state_->paused, false)) state_->post(&State::pump);
}

}  // namespace tandem::http
