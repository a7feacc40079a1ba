#include "text/grammar/string_formats.h"

#include <fmt/core.h>

#include <map>

namespace tandem::grammar {
namespace {

using Patterns = std::map<std::string, std::string, std::less<>>;

void add_times(Patterns& patterns) {
  const std::string leap =
      R"((\d\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00))";
  const std::string day = R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30))"
                          R"(|(0[13578]|1[02])-31))";
  const std::string minute = R"(([01]\d|2[0-3]):[0-5]\d)";
  patterns["date"] = fmt::format(R"((?!0000)(\d{{4}}-{}|{}-02-29))", day, leap);
  patterns["time"] = fmt::format(R"({0}:[0-5]\d(\.\d{{1,9}})?(Z|[+-]{0}))", minute);
  patterns["date-time"] = patterns["date"] + "T" + patterns["time"];
  patterns["duration"] =
      R"(P(\d{1,5}W|(?=.)(\d{1,4}Y)?(\d{1,5}M)?(\d{1,5}D)?(T(?=.)(\d{1,5}H)?(\d{1,5}M)?(\d{1,9}S)?)?))";
}

std::string ipv6() {
  std::string pattern = "(H:){7}H";
  for (int before = 0; before < 8; ++before) {
    pattern += before == 0 ? "|::" : fmt::format("|(H:){{{}}}:", before);
    if (before < 7) pattern += fmt::format("(H(:H){{0,{}}})?", 6 - before);
  }
  for (size_t at = 0; (at = pattern.find('H', at)) != std::string::npos;) {
    pattern.replace(at, 1, R"([\da-fA-F]{1,4})");
  }
  return pattern;
}

void add_addresses(Patterns& patterns) {
  const std::string label = R"([a-zA-Z\d]([a-zA-Z\d-]{0,38}[a-zA-Z\d])?)";
  const std::string host = fmt::format(R"(({0}\.){{0,4}}{0})", label);
  const std::string part = R"(([\w.~!$&'()*+,;=:@/-]|%[\da-fA-F]{2}))";
  const std::string tail = fmt::format(R"((\?({0}|\?)*)?(#({0}|\?)*)?)", part);
  patterns["hostname"] = patterns["idn-hostname"] = host;
  patterns["email"] = patterns["idn-email"] = fmt::format(
      R"((?=[^@]{{1,64}}@)[\w%+'-]+(\.[\w%+'-]+)*@({}\.){{1,4}}[a-zA-Z]{{2,24}})", label);
  patterns["uri"] = patterns["url"] = patterns["iri"] =
      fmt::format(R"([a-z][a-z\d+.-]{{0,15}}://{}(:\d{{1,4}})?(/{}*)?{})", host, part, tail);
  patterns["uri-reference"] = patterns["iri-reference"] =
      fmt::format(R"({}|(?!//)[\w.~-]*(/{}*)?{})", patterns["uri"], part, tail);
  patterns["ipv4"] = fmt::format(R"(({0}\.){{3}}{0})", R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))");
  patterns["ipv6"] = ipv6();
  patterns["ipvanyaddress"] = patterns["ipv4"] + "|" + patterns["ipv6"];
}

Patterns all_patterns() {
  Patterns patterns;
  add_times(patterns);
  add_addresses(patterns);
  const auto uuid = [](const std::string& version, const std::string& variant) {
    return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", R"([\da-fA-F])",
                       version, variant);
  };
  patterns["uuid"] = uuid(R"([\da-fA-F])", R"([\da-fA-F])");
  for (const char* version : {"1", "3", "4", "5", "6", "7", "8"}) {
    patterns[std::string("uuid") + version] = uuid(version, "[89abAB]");
  }
  patterns["base64"] = patterns["byte"] =
      fmt::format("({0}{{4}})*({0}{{2}}==|{0}{{3}}=)?", R"([a-zA-Z\d+/])");
  patterns["json-pointer"] = "(/([^~/]|~[01])*)*";
  for (const char* name : {"binary", "password", "path", "file-path", "directory-path", "int32",
                           "int64", "uint32", "uint64", "float", "double"}) {
    patterns[name] = "";
  }
  return patterns;
}

}  // namespace

std::optional<std::string> format_pattern(std::string_view name) {
  static const Patterns patterns = all_patterns();
  const auto found = patterns.find(name);
  return found == patterns.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace tandem::grammar
