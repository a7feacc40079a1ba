#include "serving/console.h"

#include "serving/embed.h"
#include "serving/handler.h"

#define TANDEM_EMBED(name, file) TANDEM_EMBED_PATH(name, TANDEM_CONSOLE_FOLDER "/" file)

TANDEM_EMBED(tandem_console_page, "index.html");
TANDEM_EMBED(tandem_console_style, "style.css");
TANDEM_EMBED(tandem_console_main, "main.js");
TANDEM_EMBED(tandem_console_server, "server.js");
TANDEM_EMBED(tandem_console_dom, "dom.js");
TANDEM_EMBED(tandem_console_chat, "chat.js");
TANDEM_EMBED(tandem_console_attachments, "attachments.js");
TANDEM_EMBED(tandem_console_composer, "composer.js");
TANDEM_EMBED(tandem_console_images, "images.js");
TANDEM_EMBED(tandem_console_dictation, "dictation.js");
TANDEM_EMBED(tandem_console_markdown, "markdown.js");
TANDEM_EMBED(tandem_console_dashboard, "dashboard.js");
TANDEM_EMBED(tandem_console_answer, "answer.js");
TANDEM_EMBED(tandem_console_history, "history.js");
TANDEM_EMBED(tandem_console_models, "models.js");
TANDEM_EMBED(tandem_console_saved_chats, "saved_chats.js");
TANDEM_EMBED(tandem_console_typeset, "typeset.js");
TANDEM_EMBED(tandem_console_icon, "icon.svg");
TANDEM_EMBED_PATH(tandem_console_marked, TANDEM_MARKED_SCRIPT);
TANDEM_EMBED_PATH(tandem_console_highlight, TANDEM_HIGHLIGHT_SCRIPT);
TANDEM_EMBED_PATH(tandem_console_katex, TANDEM_KATEX_SCRIPT);

namespace tandem::serving {
namespace {

struct File {
  std::string_view path;
  std::string_view type;
  const char* text;
};

constexpr std::string_view kScript = "text/javascript; charset=utf-8";
constexpr File kFiles[]{{"/", "text/html; charset=utf-8", tandem_console_page},
                        {"/console/style.css", "text/css; charset=utf-8", tandem_console_style},
                        {"/console/icon.svg", "image/svg+xml", tandem_console_icon},
                        {"/console/main.js", kScript, tandem_console_main},
                        {"/console/server.js", kScript, tandem_console_server},
                        {"/console/dom.js", kScript, tandem_console_dom},
                        {"/console/chat.js", kScript, tandem_console_chat},
                        {"/console/attachments.js", kScript, tandem_console_attachments},
                        {"/console/composer.js", kScript, tandem_console_composer},
                        {"/console/images.js", kScript, tandem_console_images},
                        {"/console/dictation.js", kScript, tandem_console_dictation},
                        {"/console/markdown.js", kScript, tandem_console_markdown},
                        {"/console/answer.js", kScript, tandem_console_answer},
                        {"/console/history.js", kScript, tandem_console_history},
                        {"/console/models.js", kScript, tandem_console_models},
                        {"/console/saved_chats.js", kScript, tandem_console_saved_chats},
                        {"/console/typeset.js", kScript, tandem_console_typeset},
                        {"/console/highlight.js", kScript, tandem_console_highlight},
                        {"/console/katex.js", kScript, tandem_console_katex},
                        {"/console/marked.js", kScript, tandem_console_marked},
                        {"/console/dashboard.js", kScript, tandem_console_dashboard}};

// Under this policy the browser refuses any outside request, and any text that a script would turn
// into markup.
constexpr const char* kPolicy =
    "default-src 'self'; img-src 'self' blob:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; "
    "require-trusted-types-for 'script'";

}  // namespace

void add_console(Routes& routes) {
  for (const File& file : kFiles) {
    routes.add({"GET", file.path, Route::Access::probe, nullptr,
                [&file](Handler& handler, const BodyPtr& /*body*/) {
                  // Ollama's clients look for these words, and every browser asks for HTML.
                  if (file.path == "/" && handler.request().header("Accept").find("text/html") ==
                                              std::string_view::npos) {
                    handler.respond(200, "text/plain", "Ollama is running", {{"Vary", "Accept"}});
                    return;
                  }
                  handler.respond(200, file.type, file.text,
                                  {{"Content-Security-Policy", kPolicy},
                                   {"X-Content-Type-Options", "nosniff"},
                                   {"Referrer-Policy", "no-referrer"},
                                   {"Cache-Control", "no-cache"}});
                }});
  }
}

}  // namespace tandem::serving
