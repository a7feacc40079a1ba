#include "gateway/backends/model_loader.h"

#include <utility>

#include "rpc/tokenizer_archive.h"

namespace tandem::gateway {
namespace {

constexpr std::chrono::minutes kDownloadTime{1};

std::shared_ptr<const Tokenizer> find_or_unpack(const std::string& archive,
                                                ModelLoader::Host& host) {
  std::erase_if(host.tokenizers, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<const Tokenizer>& known = host.tokenizers[to_hex(sha256({bytes_of(archive)}))];
  std::shared_ptr<const Tokenizer> tokenizer = known.lock();
  if (!tokenizer) tokenizer = rpc::unpack_tokenizer(archive);
  known = tokenizer;
  return tokenizer;
}

}  // namespace

void ModelLoader::load(const std::string& info, rpc::Metadata metadata, Done done) {
  if (model_ && info == model_info_) {
    stale_ = false;
    done(nullptr);
    return;
  }
  waiting_.push_back(std::move(done));
  if (loading_) return;
  loading_ = info;
  download_.emplace(
      host_.loop, *client_,
      rpc::Client::Request{std::string(rpc::kService) + "GetTokenizer", std::move(metadata), "",
                           kDownloadTime},
      [this](const std::vector<std::string>& messages, const rpc::Status& status) {
        if (status.code == rpc::Code::ok) {
          build(messages);
        } else {
          finish(nullptr, std::make_exception_ptr(Error("GetTokenizer failed: " + status.message)));
        }
      });
}

void ModelLoader::build(std::vector<std::string> tokenizer_chunks) {
  std::ignore =
      host_.thread.submit([&host = host_, weak = weak_from_this(), info = loading_.value_or(""),
                           chunks = std::move(tokenizer_chunks)] {
        std::shared_ptr<const RemoteModel> model;
        std::exception_ptr error;
        try {
          auto said = rpc::parse<rpc::wire::GetModelInfoResponse>(info);
          const std::string archive = join_tokenizer_chunks(chunks);
          if (said.has_text() &&
              said.text().tokenizer_sha256() != to_hex(sha256({bytes_of(archive)}))) {
            fail("its tokenizer has just changed");
          }
          model = std::make_shared<RemoteModel>(std::move(said), find_or_unpack(archive, host));
        } catch (const std::exception&) {
          error = std::current_exception();
        }
        host.loop.post([weak, model, error] {
          if (const auto self = weak.lock()) self->finish(model, error);
        });
      });
}

void ModelLoader::finish(std::shared_ptr<const RemoteModel> model,
                         const std::exception_ptr& error) {
  if (model) {
    model_ = std::move(model);
    model_info_ = loading_.value_or("");
    stale_ = false;
  }
  loading_.reset();
  download_.reset();
  for (const Done& done : std::exchange(waiting_, {})) done(error);
}

}  // namespace tandem::gateway
