// From a generation's events to the body of the response.

#include <gmock/gmock.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "api/field.h"
#include "api/limits.h"
#include "api/openai/completions.h"
#include "api/scripted.h"
#include "support/errors.h"

namespace tandem::api::openai {
namespace {

using Json = nlohmann::json;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::kBos;
using testing::kEnd;
using testing::kEos;
using testing::kStart;

Json parse(std::string_view text) { return Json::parse(text); }

// The chunks of a whole stream.
std::vector<Json> chunks_of(std::string_view stream) {
  std::vector<Json> chunks;
  while (stream != "data: [DONE]\n\n") {
    const size_t end = stream.find("\n\n");
    if (!stream.starts_with("data: ") || end == std::string::npos) throw Error("Not an event.");
    chunks.push_back(parse(stream.substr(6, end - 6)));
    stream.remove_prefix(end + 2);
  }
  return chunks;
}

// The text of each chunk of a chat that has any.
std::vector<std::string> texts_of(const std::vector<Json>& chunks) {
  std::vector<std::string> texts;
  for (const Json& chunk : chunks) {
    std::string text = chunk.at("choices").at(0).at("delta").value("content", "");
    if (!text.empty()) texts.push_back(std::move(text));
  }
  return texts;
}

class Replies : public ::testing::Test {
 protected:
  // A later member of a body replaces an earlier one.
  void chat(const std::string& members) {
    reply = chat_completion(R"({"messages":[{"role":"user","content":"hi"}],)" + members + "}",
                            model, "7")
                .reply;
  }
  void complete(const std::string& members) {
    reply = completion(R"({"prompt":"hi",)" + members + "}", model, "7").reply;
  }
  Json body() { return parse(reply->advance(script)); }
  Json choice() { return body().at("choices").at(0); }
  std::vector<Json> chunks() { return chunks_of(reply->advance(script)); }

  ServedModel model = testing::tiny_served_model();
  testing::ScriptedGeneration script;
  std::unique_ptr<Reply> reply;
};

TEST_F(Replies, AWholeReplyWaitsForEveryAnswer) {
  chat(R"("model":"tiny","n":2)");
  script.say(1, "b");
  script.say(0, "a");
  script.draw(1, kEnd);
  script.end(1, FinishReason::stop, 11);
  EXPECT_EQ(reply->advance(script), "");
  EXPECT_FALSE(reply->done());
  script.end(0, FinishReason::length, 4);
  Json whole = body();
  EXPECT_TRUE(reply->done());
  EXPECT_EQ(whole.erase("created"), 1);
  EXPECT_EQ(whole, parse(R"({"id":"chatcmpl-7","object":"chat.completion","model":"tiny",
    "choices":[
      {"index":0,"message":{"role":"assistant","content":"a","refusal":null},"logprobs":null,
       "finish_reason":"length"},
      {"index":1,"message":{"role":"assistant","content":"b","refusal":null},"logprobs":null,
       "finish_reason":"stop"}],
    "usage":{"prompt_tokens":11,"completion_tokens":3,"total_tokens":14,
             "prompt_tokens_details":{"cached_tokens":4}}})"));
}

TEST_F(Replies, EachPromptCountsOnceWithItsFirstChoicesCachedTokens) {
  complete(R"("prompt":[[1,2,3],[4,5]],"n":2)");
  script.end(3, FinishReason::length, 2);
  script.end(2, FinishReason::length, 1);
  script.end(1, FinishReason::length, 3);
  script.end(0, FinishReason::length, 2);
  EXPECT_EQ(body().at("usage"), parse(R"({"prompt_tokens":5,"completion_tokens":0,"total_tokens":5,
                                          "prompt_tokens_details":{"cached_tokens":3}})"));
}

TEST_F(Replies, AnyEndTokenStopsTheAnswerAndStaysOutOfItsText) {
  model.model_defaults.end_tokens = {'!'};
  for (const TokenId end : {kEos, kEnd, TokenId{'!'}, TokenId{'?'}}) {
    complete(R"("stop_token_ids":[63],"skip_special_tokens":false)");
    script.draw(0, kStart);
    script.draw(0, end);
    script.end(0, FinishReason::stop);
    EXPECT_EQ(choice(),
              parse(R"({"index":0,"text":"<|im_start|>","logprobs":null,"finish_reason":"stop"})"));
  }
}

TEST_F(Replies, ACharacterIsHeldUntilWholeAndBadBytesAreReplaced) {
  chat(R"("stream":true)");
  script.say(0, "a\U0001F642\xFFz\xE2\x82");
  script.end(0, FinishReason::length);
  EXPECT_THAT(texts_of(chunks()), ElementsAre("a", "\U0001F642", "\uFFFD", "z", "\uFFFD"));
}

TEST_F(Replies, NoPartOfAStopStringIsSentAndAFalseStartIsReleased) {
  chat(R"("stream":true,"stop":["red fox",""])");
  script.say(0, "red!ared foxes");
  script.end(0, FinishReason::stop);
  EXPECT_THAT(texts_of(chunks()), ElementsAre("red!", "a"));
  EXPECT_THAT(script.stopped, ElementsAre(0));

  chat(R"("stream":true,"stop":"red fox")");
  script.say(0, "ared");
  script.end(0, FinishReason::length);
  EXPECT_THAT(texts_of(chunks()), ElementsAre("a", "red"));
}

TEST_F(Replies, AStopStringIsKeptOnRequestAndIgnoredWithinMinTokens) {
  complete(R"("stop":"b","include_stop_str_in_output":true,"min_tokens":2)");
  script.say(0, "abcbd");
  script.end(0, FinishReason::length);
  EXPECT_EQ(choice().at("text"), "abcb");
}

TEST_F(Replies, NothingDependsOnHowFarTheGeneratorRanPastAStopString) {
  const auto run = [&](std::string_view beyond, FinishReason reason) {
    chat(R"("stop":"b","logprobs":true,"return_token_ids":true)");
    script.say(0, "ab");
    script.say(0, beyond);
    script.end(0, reason);
    Json whole = body();
    whole.erase("created");
    return whole;
  };
  const Json prompt_stop = run("", FinishReason::stop);
  EXPECT_EQ(prompt_stop.at("usage").at("completion_tokens"), 2);
  EXPECT_EQ(run("cde", FinishReason::length), prompt_stop);
  EXPECT_EQ(run("c", FinishReason::error), prompt_stop);
  EXPECT_EQ(reply->outcome().output_tokens, 2);
  EXPECT_EQ(reply->outcome().finish_reason, "stop");
}

TEST_F(Replies, EachTokenOfAnEmojiHasItsRawBytesAndItsExactLogprob) {
  chat(R"("logprobs":true,"top_logprobs":1)");
  const float logprob = std::nextafter(-0.1F, 0.0F);
  for (const TokenId id : {0xF0, 0x9F, 0x99, 0x82, kEnd}) {
    script.draw(0, id, logprob, {{'a', -INFINITY}});
  }
  script.end(0, FinishReason::stop);
  const Json entries = choice().at("logprobs").at("content");
  ASSERT_EQ(entries.size(), 5);
  std::string bytes;
  for (const Json& entry : entries) {
    for (const Json& byte : entry.at("bytes")) bytes += static_cast<char>(byte.get<int>());
    EXPECT_EQ(entry.at("logprob").get<double>(), double{logprob});
    EXPECT_EQ(entry.at("top_logprobs"), parse(R"([{"token":"a","logprob":-9999,"bytes":[97]}])"));
  }
  EXPECT_EQ(bytes, "\U0001F642");
  EXPECT_EQ(entries[0].at("token"), "bytes:\\xf0");
  EXPECT_EQ(entries[4].at("token"), "<|im_end|>");
}

TEST_F(Replies, AnEchoScoresThePromptAndPlacesEachTokenInTheText) {
  complete(R"("prompt":"\u00e9a","echo":true,"logprobs":1,"return_token_ids":true)");
  script.events.push_back(
      {0, ScoredPrompt{{{0xC3, -1, {{0xC3, -1}}}, {0xA9, -2, {{'x', -0.5}}}, {'a', -3, {}}}}});
  script.draw(0, 'b', -4, {{999, -0.25}});
  script.end(0, FinishReason::length);
  EXPECT_EQ(choice(), parse(R"({"index":0,"text":"\u00e9ab","finish_reason":"length",
    "prompt_token_ids":[256,195,169,97],"token_ids":[98],
    "logprobs":{"tokens":["<s>","bytes:\\xc3","bytes:\\xa9","a","b"],
                "token_logprobs":[null,-1,-2,-3,-4],
                "top_logprobs":[null,{"bytes:\\xc3":-1},{"x":-0.5,"bytes:\\xa9":-2},{"a":-3},
                                {"token_id:999":-0.25,"b":-4}],
                "text_offset":[0,0,0,1,2]}})"));
}

TEST_F(Replies, AnEchoOfTokenIdsSpellsThemAll) {
  complete(R"("prompt":[256,97],"echo":true,"max_tokens":0,"stream":true,"stop":"a")");
  script.end(0, FinishReason::length);
  const std::vector<Json> stream = chunks();
  ASSERT_EQ(stream.size(), 2);
  EXPECT_EQ(stream[0].at("choices").at(0).at("text"), "<s>a");
  EXPECT_EQ(stream[1].at("choices").at(0).at("finish_reason"), "length");
}

TEST_F(Replies, AStreamIsSilentUntilItsFirstEventAndEndsWithItsUsage) {
  chat(R"("stream":true,"return_token_ids":true,
          "stream_options":{"include_usage":true,"continuous_usage_stats":true})");
  EXPECT_EQ(reply->advance(script), "");
  script.say(0, "ab");
  script.end(0, FinishReason::length, 5);
  const std::vector<Json> stream = chunks();
  std::vector<int> counts;
  counts.reserve(stream.size());
  for (const Json& chunk : stream) counts.push_back(chunk.at("usage").at("completion_tokens"));
  ASSERT_THAT(counts, ElementsAre(0, 1, 2, 2, 2));
  EXPECT_EQ(stream[0].at("choices").at(0).at("delta").at("role"), "assistant");
  EXPECT_EQ(stream[0].at("prompt_token_ids").at(0), kBos);
  EXPECT_FALSE(stream[1].contains("prompt_token_ids"));
  EXPECT_EQ(stream[2].at("choices").at(0).at("token_ids"), parse("[98]"));
  EXPECT_THAT(stream[4].at("choices"), IsEmpty());
  EXPECT_EQ(stream[4].at("usage").at("prompt_tokens_details").at("cached_tokens"), 5);
  EXPECT_EQ(reply->advance(script), "");
}

TEST_F(Replies, AFailedStreamKeepsItsTextAndEndsWithTheError) {
  for (const FinishReason reason : {FinishReason::error, FinishReason::cancelled}) {
    complete(R"("stream":true)");
    script.say(0, "a");
    script.end(0, reason);
    const std::string message = testing::error_of([&] { return reply->advance(script); });
    EXPECT_THAT(message, HasSubstr(reason == FinishReason::error ? "broke" : "cancelled"));
    const std::vector<Json> stream =
        chunks_of(reply->failure(serving::to_status_error(Error(message))));
    ASSERT_EQ(stream.size(), 2);
    EXPECT_EQ(stream[0].at("choices").at(0).at("text"), "a");
    EXPECT_EQ(stream[1].at("error").at("message"), message);
  }
}

TEST_F(Replies, AWholeReplyCannotGrowWithoutBound) {
  complete(R"("logprobs":20)");
  script.draw(0, 'a', -1, std::vector<Alternative>(limits::kWithheldEntries));
  EXPECT_THAT(testing::error_of<RequestError>([&] { return reply->advance(script); }),
              EndsWith("Ask for a stream."));
}

TEST(Errors, HaveOpenAisStatusAndShape) {
  const auto check = [](const std::exception& error, int status, std::string_view members) {
    const http::StatusError response = serving::to_status_error(error);
    Json expected = parse(members);
    expected["message"] = "m\uFFFD";
    EXPECT_EQ(response.status, status);
    EXPECT_EQ(parse(serving::error_json(response)).at("error"), expected);
    EXPECT_EQ(expected.at("code"), response.code);
  };
  const std::string message = "m\xFF";
  check(FieldError(message, "n"), 400,
        R"({"type":"invalid_request_error","param":"n","code":"invalid_value"})");
  check(UnknownModel(message), 404,
        R"({"type":"invalid_request_error","param":"model","code":"model_not_found"})");
  check(ContextError(message), 400,
        R"({"type":"invalid_request_error","param":null,"code":"context_length_exceeded"})");
  check(RequestError(message), 400,
        R"({"type":"invalid_request_error","param":null,"code":"invalid_request"})");
  check(BusyError(message, 1), 429,
        R"({"type":"rate_limit_error","param":null,"code":"queue_full"})");
  check(std::logic_error(message), 500,
        R"({"type":"server_error","param":null,"code":"internal_error"})");
}

}  // namespace
}  // namespace tandem::api::openai
