#include "serving/auth/tenant.h"

#include "base/hashing.h"

namespace tandem::serving {
namespace {

class TenantGenerator final : public Generator {
 public:
  TenantGenerator(Tenant tenant, Share share, std::shared_ptr<Generator> generator)
      : tenant_(std::move(tenant)), share_(share), generator_(std::move(generator)) {}

  std::unique_ptr<Generation> start(std::vector<GenerationRequest> requests,
                                    std::function<void()> wake) override {
    for (GenerationRequest& request : requests) {
      request.cache_salt = tenant_.salt(request.cache_salt);
      request.publisher = tenant_.publisher();
      request.share = share_;
    }
    return generator_->start(std::move(requests), std::move(wake));
  }

 private:
  Tenant tenant_;
  Share share_;
  std::shared_ptr<Generator> generator_;
};

}  // namespace

std::string Tenant::salt(std::string_view cache_salt) const {
  if (is_everyone()) return std::string(cache_salt);
  // Every owner has the same length, so no two pairs give the same bytes.
  return to_hex(sha256({bytes_of(owner_), bytes_of(cache_salt)}));
}

uint64_t Tenant::publisher() const { return is_everyone() ? 0 : checksum(bytes_of(owner_)) >> 1; }

std::shared_ptr<Generator> Tenant::confine(std::shared_ptr<Generator> generator,
                                           Share share) const {
  if (is_everyone() && share == Share()) return generator;
  return std::make_shared<TenantGenerator>(*this, share, std::move(generator));
}

}  // namespace tandem::serving
