#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "api/anthropic/request.h"
#include "api/openai/completions.h"
#include "api/responses/request.h"
#include "api/scripted.h"
#include "engine/sampling/settings.h"
#include "gateway/relay/chat_body.h"
#include "history/history.h"

namespace tandem::gateway {
namespace {

// Bodies are written with ' for ".
std::string quoted(std::string text) {
  std::ranges::replace(text, '\'', '"');
  return "{" + text + "}";
}

api::ChatRequest response_chat(const std::string& members) {
  const history::OpenHistory open = history::open({});
  api::responses::ChainCache chains;
  return api::responses::Request(quoted(members), false).take_chat({*open.history, chains, ""});
}

api::ChatRequest message_chat(const std::string& members) {
  return api::anthropic::read_request(quoted(members), false).chat;
}

// A worker must be asked for the same generation by the JSON as by the typed chat.
void expect_same_generation(const api::ChatRequest& chat) {
  const api::ServedModel model = testing::tiny_served_model();
  const std::string json = ChatBody(chat).take_json();
  SCOPED_TRACE(json);
  const GenerationRequest local = api::prepare_chat(chat, model, "").spec.requests(model).at(0);
  const GenerationRequest relayed = api::openai::chat_completion(json, model, "id").requests.at(0);
  const auto parts = [](const GenerationRequest& request) {
    return std::tuple(request.prompt, request.max_tokens, request.min_tokens, request.end_tokens,
                      request.cache_salt, request.sampling.seed, request.sampling.logit_bias,
                      request.constraint ? request.constraint->source : "");
  };
  EXPECT_EQ(parts(relayed), parts(local));
  for_each_sampling_setting([&](const auto& setting) {
    EXPECT_EQ(relayed.sampling.*setting.value, local.sampling.*setting.value) << setting.name;
  });
}

TEST(ChatBody, AsksAWorkerForWhatAResponseWouldGenerateLocally) {
  const std::string tools =
      "'tools':[{'type':'function','name':'f'},{'type':'custom','name':'g'}],";
  for (const std::string& members : std::vector<std::string>{
           "'temperature':0.3,'top_k':5,'top_p':0.9,'min_p':0.1,'repetition_penalty':1.1",
           "'presence_penalty':-1,'frequency_penalty':0.5,'logit_bias':{'7':-100,'8':0.1}",
           "'seed':18446744073709551615,'cache_salt':'s','ignore_eos':true,'stop_token_ids':[9]",
           "'max_output_tokens':9,'min_tokens':3,'instructions':'Hush','add_special_tokens':true",
           "'prompt_cache_options':{'prewarm':true},'chat_template_kwargs':{'note':'!'}",
           "'reasoning':{'effort':'low'},'text':{'verbosity':'high'}",
           "'text':{'format':{'type':'json_object'}}",
           "'reasoning':{'enabled':false,'max_tokens':5},'structured_outputs':{'regex':'a+'}",
           "'enable_thinking':true,'guided_choice':['a','b']",
           "'text':{'format':{'type':'json_schema','strict':false,'schema':{'const':1}}}",
           tools + "'tool_choice':{'type':'function','name':'f'}",
           tools + "'tool_choice':'required','parallel_tool_calls':false",
           tools + "'tool_choice':{'type':'allowed_tools','tools':[{'type':'custom','name':'g'}]}",
           tools + "'tool_choice':'none'",
           // NOLINTNEXTLINE(bugprone-suspicious-missing-comma): these four lines are one case.
           "'input':['a',{'type':'reasoning','summary':[{'type':'summary_text','text':'r'}]},"
           "{'type':'custom_tool_call','call_id':'1','name':'g','input':'x'},"
           "{'type':'function_call','call_id':'2','name':'f','arguments':'{cut'},"
           "{'type':'function_call_output','call_id':'2','output':[{'type':'input_image'}]}]"}) {
    expect_same_generation(response_chat("'input':'hi','seed':1," + members));
  }
}

TEST(ChatBody, AsksAWorkerForWhatAMessageWouldGenerateLocally) {
  const std::string start = "'max_tokens':5,'seed':1,'messages':[{'role':'user','content':'hi'}";
  for (const char* rest :
       {"],'thinking':{'type':'enabled','budget_tokens':3},'output_config':{'effort':'high'}",
        ",{'role':'assistant','content':'Well'}],'system':[{'type':'text','text':'a'},'b']",
        "],'tools':[{'name':'f','input_schema':{}}],'tool_choice':{'type':'any'}"}) {
    expect_same_generation(message_chat(start + rest));
  }
}

TEST(ChatBody, AWorkersErrorNamesTheClientsOwnField) {
  const ChatBody body(
      response_chat("'instructions':'s','input':['a','b'],'max_output_tokens':9,'text':{'format':{'"
                    "type':'json_object'}}"));
  for (const auto& [theirs, ours] : {std::pair{"messages[2].content", "input[1]"},
                                     {"messages[0]", "instructions"},
                                     {"messages", "input"},
                                     {"max_completion_tokens", "max_output_tokens"},
                                     {"response_format.type", "text.format"},
                                     {"temperature", "temperature"}}) {
    http::StatusError error(400, "invalid_value", fmt::format("'{}' is wrong.", theirs));
    error.field = theirs;
    const http::StatusError restated = body.for_client(error);
    EXPECT_EQ(restated.field, ours);
    EXPECT_EQ(restated.what(), fmt::format("'{}' is wrong.", ours));
  }
}

}  // namespace
}  // namespace tandem::gateway
