#include "api/responses/routes.h"

#include <charconv>

#include "api/chat/token_count.h"
#include "api/responses/response_run.h"
#include "http/event_splitter.h"

namespace tandem::api::responses {
namespace {

using serving::BodyPtr;
using serving::Handler;
using serving::Route;
using Continuation = serving::TaskHandle::Continuation;

// A query has the parts of a request that a route which only uses the history needs.
struct Query {
  std::vector<std::string> ids;
  Page page;
  BodyPtr body;
};
using Answer = std::string (*)(const Store& store, const Query& query);

struct StoredRoute {
  std::string_view method;
  std::string_view pattern;
  Answer answer;
};

constexpr StoredRoute kStoredRoutes[]{
    {"GET", "/v1/responses/{id}/input_items",
     [](const Store& store, const Query& query) {
       return store.input_items(query.ids[0], query.page);
     }},
    {"POST", "/v1/conversations",
     [](const Store& store, const Query& query) {
       return store.create_conversation(query.body->text());
     }},
    {"GET", "/v1/conversations/{id}",
     [](const Store& store, const Query& query) { return store.conversation(query.ids[0]); }},
    {"POST", "/v1/conversations/{id}",
     [](const Store& store, const Query& query) {
       return store.update_conversation(query.ids[0], query.body->text());
     }},
    {"DELETE", "/v1/conversations/{id}",
     [](const Store& store, const Query& query) {
       return store.delete_conversation(query.ids[0]);
     }},
    {"GET", "/v1/conversations/{id}/items",
     [](const Store& store, const Query& query) { return store.items(query.ids[0], query.page); }},
    {"POST", "/v1/conversations/{id}/items",
     [](const Store& store, const Query& query) {
       return store.add_items(query.ids[0], query.body->text());
     }},
    {"GET", "/v1/conversations/{id}/items/{item}",
     [](const Store& store, const Query& query) { return store.item(query.ids[0], query.ids[1]); }},
    {"DELETE", "/v1/conversations/{id}/items/{item}", [](const Store& store, const Query& query) {
       return store.delete_item(query.ids[0], query.ids[1]);
     }}};

// `send` gets the answer on the loop's thread.
void consult(ResponseHost& host, Handler& handler, BodyPtr body, Answer answer,
             const std::function<void(const std::string&)>& send) {
  const http::Request& request = handler.request();
  Query query{handler.context().route->ids_in(request.path),
              {request.parameter("limit"), request.parameter("order"), request.parameter("after")},
              std::move(body)};
  serving::TaskHandle::attach(host.queues.loop, handler)
      .offload(host.history_calls, handler.context(),
               [store = host.store_for(handler.context()), query = std::move(query), answer, send] {
                 return [send, text = answer(store, query)] { send(text); };
               });
}

void answer_with(ResponseHost& host, Handler& handler, BodyPtr body, Answer answer) {
  consult(host, handler, std::move(body), answer,
          [&handler](const std::string& json) { handler.respond(200, serving::kJson, json); });
}

std::shared_ptr<ResponseRun> run_of(ResponseHost& host, Handler& handler) {
  const http::Request& request = handler.request();
  const std::string id = handler.context().route->ids_in(request.path).front();
  const auto found = host.background.find(host.store_for(handler.context()).key(id));
  return found != host.background.end() ? found->second : nullptr;
}

// A run on another server finds out when it next writes.
void end_with(ResponseHost& host, Handler& handler, Answer answer) {
  consult(host, handler, nullptr, answer, [&host, &handler](const std::string& json) {
    if (const auto run = run_of(host, handler)) run->abandon();
    handler.respond(200, serving::kJson, json);
  });
}

size_t first_event_wanted(const http::Request& request) {
  const std::string text = request.parameter("starting_after");
  uint32_t after = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), after);
  if (!text.empty() && (error != std::errc() || end != text.data() + text.size())) {
    throw FieldError("'starting_after' must be an event's sequence number.", "starting_after");
  }
  return text.empty() ? 0 : size_t{after} + 1;
}

void retrieve(ResponseHost& host, Handler& handler) {
  if (handler.request().parameter("stream") != "true") {
    answer_with(host, handler, nullptr, [](const Store& store, const Query& query) {
      return store.response(query.ids[0]);
    });
    return;
  }
  const size_t first = first_event_wanted(handler.request());
  if (const auto run = run_of(host, handler)) {
    if (!run->streams()) fail<RequestError>("This response was not made as a stream. Poll it.");
    run->follow(handler, first);
    return;
  }
  consult(
      host, handler, nullptr,
      [](const Store& store, const Query& query) { return store.events(query.ids[0]); },
      [&handler, first](std::string_view events) {
        handler.start_stream(serving::kEventStream);
        size_t number = 0;
        http::EventSplitter().feed(events, [&](std::string_view event) {
          if (number++ >= first) handler.write(event);
        });
        handler.end_stream();
      });
}

// Reads the request, adds its history if it has one, and starts or only counts its chat.
void create(ResponseHost& host, Handler& handler, const BodyPtr& body, bool only_counts) {
  const auto handle = serving::TaskHandle::attach(host.queues.loop, handler);
  const auto take_chat = [&host, &handler, only_counts, store = host.store_for(handler.context())](
                             const std::shared_ptr<Request>& request) -> Continuation {
    return [&host, &handler, only_counts, request,
            chat = std::make_shared<ChatRequest>(request->take_chat(store))] {
      if (only_counts) {
        respond_with_token_count(host.chats, std::move(*chat), handler, "response.input_tokens");
        return;
      }
      request->spec.take_defaults(host.chats.defaults_of(request->spec.model));
      ResponseRun::start(host, handler, std::move(request->spec), std::move(*chat));
    };
  };
  handle.offload(host.queues.for_body(body->text().size()), handler.context(),
                 [&host, &handler, handle, body, take_chat, only_counts]() -> Continuation {
                   const auto request = std::make_shared<Request>(body->text(), only_counts);
                   if (!request->uses_history()) return take_chat(request);
                   // The body is kept, so that what waits for the database counts towards the limit
                   // on bodies.
                   return [&host, &handler, handle, body, take_chat, request] {
                     handle.offload(host.history_calls, handler.context(),
                                    [body, take_chat, request] { return take_chat(request); });
                   };
                 });
}

}  // namespace

void add_routes(ResponseHost& host, const Route::Check& check) {
  serving::Routes& routes = host.frontend.routes();
  http::Headers headers;
  if (host.history.in_memory) headers.emplace_back("X-Tandem-History", "memory");
  const auto add = [&](std::string_view method, std::string_view pattern, Route::Serve serve) {
    routes.add({method, pattern, Route::Access::client,
                [&host](const http::Request& /*request*/) { host.frontend.check_open(); },
                std::move(serve), headers});
  };
  for (const bool only_counts : {false, true}) {
    routes.add({"POST", only_counts ? "/v1/responses/input_tokens" : "/v1/responses",
                Route::Access::client, check,
                [&host, only_counts](Handler& handler, const BodyPtr& body) {
                  create(host, handler, body, only_counts);
                },
                headers});
  }
  add("POST", "/v1/responses/compact", [](Handler& /*handler*/, const BodyPtr& /*body*/) {
    throw http::StatusError(
        400, "unsupported_parameter",
        "This server does not compact a conversation. Ask for a summary in a message.");
  });
  add("GET", "/v1/responses/{id}",
      [&host](Handler& handler, const BodyPtr& /*body*/) { retrieve(host, handler); });
  add("DELETE", "/v1/responses/{id}", [&host](Handler& handler, const BodyPtr& /*body*/) {
    end_with(host, handler, [](const Store& store, const Query& query) {
      return store.delete_response(query.ids[0]);
    });
  });
  add("POST", "/v1/responses/{id}/cancel", [&host](Handler& handler, const BodyPtr& /*body*/) {
    end_with(host, handler, [](const Store& store, const Query& query) {
      return store.cancel_response(query.ids[0]);
    });
  });
  for (const StoredRoute& route : kStoredRoutes) {
    add(route.method, route.pattern, [&host, &route](Handler& handler, BodyPtr body) {
      answer_with(host, handler, std::move(body), route.answer);
    });
  }
}

}  // namespace tandem::api::responses
