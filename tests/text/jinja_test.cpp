// What Jinja2 cannot be the oracle for: origins, limits and error messages. The language itself is
// compared with Jinja2 in tests/e2e/cli/test_render.py.

#include <gmock/gmock.h>

#include "support/errors.h"
#include "text/jinja/json_input.h"
#include "text/jinja/template.h"

namespace tandem::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

MarkedText render(const std::string& source, const jinja::Limits& limits = {}) {
  const auto variables = jinja::parse_variables(R"({"x": "a b", "d": {"k": "v\n"}})", "test");
  return jinja::Template(source, "test").render(variables, limits);
}

// The expression's text, with each run of the request's bytes in angle brackets.
std::string origins(const std::string& expression) {
  const MarkedText text = render("{{ " + expression + " }}");
  std::string result;
  bool inside = false;
  for (size_t at = 0; at <= text.size(); ++at) {
    const bool from_request = at < text.size() && text.origin(at, at + 1) == Origin::request;
    if (std::exchange(inside, from_request) != from_request) result += from_request ? '<' : '>';
    result += text.view().substr(at, 1);
  }
  return result;
}

std::string repeated(std::string_view text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

std::string failure(const std::string& source, const jinja::Limits& limits = {}) {
  return error_of([&] { return render(source, limits); });
}

TEST(JinjaOrigins, SurviveOperators) {
  EXPECT_EQ(origins("'T' + x ~ 'U'"), "T<a b>U");
  EXPECT_EQ(origins("('T' + x + 'U')[:2]"), "T<a>");
  EXPECT_EQ(origins("('T' + x)[::-1]"), "<b a>T");
  EXPECT_EQ(origins("(x[0] + 'T') * 2"), "<a>T<a>T");
  EXPECT_EQ(origins("'T%sU%5s' % (x, x)"), "T<a b>U  <a b>");
}

TEST(JinjaOrigins, SurviveFilters) {
  EXPECT_EQ(origins("(' t' + x) | trim | upper"), "T<A B>");
  EXPECT_EQ(origins("x | replace(' ', 'T')"), "<a>T<b>");
  EXPECT_EQ(origins("'TU' | replace('U', x)"), "T<a b>");
  EXPECT_EQ(origins("x | list | reverse | join('T')"), "<b>T< >T<a>");
  EXPECT_EQ(origins("['T', x] | map('title') | sort | join"), "<A B>T");
  EXPECT_EQ(origins("x | e | indent(1, true) | center(6)"), "  <a b> ");
}

TEST(JinjaOrigins, SurviveMethods) {
  EXPECT_EQ(origins("'T'.join(x.split())"), "<a>T<b>");
  EXPECT_EQ(origins("('T' + x).rsplit(' ', 1)[0]"), "T<a>");
  EXPECT_EQ(origins("'T{}'.format(x.partition('a')[1])"), "T<a>");
  EXPECT_EQ(origins("strftime_now(x)"), "<a b>");
}

TEST(JinjaOrigins, SurviveInKeysAndInJson) {
  EXPECT_EQ(origins("d | first"), "<k>");
  EXPECT_EQ(origins("dict(d, k=1) | dictsort | first | first"), "<k>");
  EXPECT_EQ(origins("d | tojson"), R"(<{"k": "v\n"}>)");
  EXPECT_EQ(origins("['T', x] | tojson"), R"(<[">T<", "a b"]>)");
  EXPECT_EQ(origins("d"), R"(<{'k': 'v\n'}>)");
}

TEST(JinjaOrigins, SurviveMacrosAndBlocks) {
  const MarkedText text =
      render("{% macro f(s) %}T{{ s }}{% endmacro %}{% set y %}{{ f(x) }}{% endset %}{{ y }}");
  ASSERT_EQ(text.view(), "Ta b");
  EXPECT_EQ(text.origin(0, 1), Origin::trusted);
  EXPECT_EQ(text.origin(1, 2), Origin::request);
}

TEST(JinjaLimits, StopLongLoops) {
  const char* source = "{% for i in range(999) %}{% endfor %}";
  EXPECT_THAT(failure(source, {.steps = 1000}), HasSubstr("1000 steps"));
  EXPECT_EQ(failure(source), "no error");
}

TEST(JinjaLimits, CountTheWorkInsideOneComparison) {
  // A list of 2^60 leaves that takes up only 60 nodes.
  EXPECT_THAT(failure("{% set n = namespace(v=[]) %}{% for i in range(60) %}"
                      "{% set n.v = [n.v, n.v] %}{% endfor %}{{ n.v == n.v }}",
                      {.steps = 100'000}),
              HasSubstr("steps"));
}

TEST(JinjaLimits, StopEndlessRecursion) {
  EXPECT_THAT(failure("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"), HasSubstr("1000 levels"));
  EXPECT_THAT(failure("{% for i in [1] recursive %}{{ loop([1]) }}{% endfor %}"),
              HasSubstr("1000 levels"));
}

TEST(JinjaLimits, StopGrowingText) {
  EXPECT_THAT(failure("{% set n = namespace(v=x) %}{% for i in range(99) %}"
                      "{% set n.v = n.v ~ n.v %}{% endfor %}",
                      {.text_bytes = 4096}),
              HasSubstr("4096 bytes"));
  EXPECT_THAT(failure("{% for i in range(99) %}{{ x }}{% endfor %}", {.text_bytes = 256}),
              HasSubstr("256 bytes"));
}

TEST(JinjaLimits, CountMemoryOnlyWhileItIsHeld) {
  const std::string loop = "{% set n = namespace(v=[]) %}{% for i in range(99) %}";
  const jinja::Limits limits{.memory_bytes = 50'000};
  EXPECT_THAT(failure(loop + "{% set n.v = n.v + [x * 200] %}{% endfor %}", limits),
              HasSubstr("memory"));
  EXPECT_EQ(failure(loop + "{% set n.v = [x * 200] %}{% endfor %}", limits), "no error");
}

TEST(JinjaLimits, StopValuesFromNestingWithoutEnd) {
  EXPECT_THAT(failure("{% set n = namespace(v=[]) %}{% for i in range(999) %}"
                      "{% set n.v = [n.v] %}{% endfor %}"),
              HasSubstr("128 levels"));
}

TEST(JinjaLimits, RefuseDeepSyntaxWithoutOverflowingTheStack) {
  for (const std::string& source :
       {repeated("{% if x %}", 20'000), "{{ " + repeated("not ", 20'000) + "x }}",
        "{{ " + repeated("-", 20'000) + "1 }}", "{{ x" + repeated("|trim", 20'000) + " }}",
        "{{ " + repeated("[", 20'000) + repeated("]", 20'000) + " }}"}) {
    EXPECT_THAT(failure(source), HasSubstr("levels"));
  }
}

TEST(JinjaLimits, AllowLongFlatExpressions) {
  EXPECT_EQ(render("{{ 0" + repeated(" + 1", 5000) + " }}").view(), "5000");
}

TEST(JinjaErrors, NameTheLineAndTheCause) {
  EXPECT_THAT(failure("\n\n{{ x | novel }}"), StartsWith("test, line 3: the filter 'novel'"));
  EXPECT_THAT(failure("{% if x %}\n{{ absent.y }}{% endif %}"),
              StartsWith("test, line 2: 'absent' is undefined"));
  EXPECT_THAT(failure("{% for i in x %}"), HasSubstr("{% endfor %}"));
}

TEST(JinjaErrors, BlameTheRequestOnlyOnceTheTemplateHasParsed) {
  EXPECT_THAT(error_of<RequestError>([] { return render("{{ x + 1 }}"); }), HasSubstr("str + int"));
  EXPECT_THROW(error_of<RequestError>([] { return render("{{ x + }}"); }), Error);
}

}  // namespace
}  // namespace tandem::testing
