#include <gtest/gtest.h>

#include <chrono>
#include <format>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "expect_error.hpp"
#include "recorded.hpp"

namespace snug::jinja {
namespace {

using namespace std::chrono_literals;

std::string render(std::string_view source, const Dict& variables = {}) {
  const auto now = std::chrono::local_days(2024y / 2 / 9) + 15h + 4min;
  return Template(source).render(variables, now).text;
}

std::string repeated(std::string_view part, int count) {
  std::string all;
  for (int done = 0; done < count; ++done) all += part;
  return all;
}

/// Sets ns.x to `next` many times.
std::string iterate(std::string_view first, std::string_view next) {
  return std::format(
      "{{% set ns = namespace(x={}) %}}{{% for i in range(20000) %}}{{% set ns.x = {} %}}"
      "{{% endfor %}}",
      first, next);
}

TEST(Jinja, RendersOrRefusesAsTransformersDoes) {
  const auto rows = recorded("language.jsonl");
  ASSERT_GT(rows.size(), 400);
  const Dict variables = dict_from(rows[0]);
  for (const auto& row : std::span(rows).subspan(1)) {
    const std::string source(row.at(0).as_string());
    std::string text;
    const std::string error = error_of([&] { text = render(source, variables); });
    if (row.at(1).is_null())
      EXPECT_THAT(error, testing::StartsWith("line 1: ")) << source << " gave " << text;
    else
      EXPECT_EQ(error.starts_with("line") ? error : text, std::string(row.at(1).as_string()))
          << source;
  }
}

TEST(Jinja, NamesWhatItLacksAndTheLine) {
  EXPECT_ERROR(render("a\r\n\n{% include 'b' %}"), "line 3: the tag 'include' is not supported");
  EXPECT_ERROR(render("{{ 'a\n' +\n[] | random }}"),
               "line 3: the filter 'random' is not supported");
  EXPECT_ERROR(render("{#\n#}{{ 1 is prime }}"), "line 2: the test 'prime' is not supported");
  EXPECT_ERROR(render("{{ 'a'.swapcase() }}"), "line 1: the method 'swapcase' is not supported");
  EXPECT_ERROR(render("{{ lipsum() }}"), "the function 'lipsum' is not supported");
  EXPECT_ERROR(render("{{ '{:,}'.format(1) }}"), "the format ',' is not supported");
  EXPECT_ERROR(render("{{ 2 ** 64 }}"), "integers of more than 64 bits are not supported");
  EXPECT_ERROR(render("{{ [1] | select }}"), "printing a generator is not supported");
  EXPECT_ERROR(render("{% set n = namespace() %}{% with %}{% macro m() %}{% endmacro %}"
                      "{% set n.m = m %}{% endwith %}{{ n.m() }}"),
               "outside the block that defines it is not supported");
}

TEST(Jinja, NamesTheCauseOfAFault) {
  EXPECT_ERROR(render("\n{{ 'a' + bos_token }}"), "line 2: 'bos_token' is undefined");
  EXPECT_ERROR(render("{{ 'a' + [] }}"), "cannot add str and list");
  EXPECT_ERROR(render("\n{{ raise_exception('No tools!') }}"),
               "line 2: the template says: No tools!");
  EXPECT_ERROR(render("{% if a %}\n{% endfor %}"), "line 2: 'endfor' is out of place");
  EXPECT_ERROR(render("{% if a %}"), "expected 'endif', but the template ends");
  EXPECT_ERROR(render("\n\xE9"), "line 2: the text is not UTF-8");
}

TEST(Jinja, FormatsTheTimeThatItIsGiven) {
  EXPECT_EQ(render("{{ strftime_now('%d %b %Y, %A %-d %B %H:%M%z 100%%') }}"),
            "09 Feb 2024, Friday 9 February 15:04 100%");
  EXPECT_TRUE(Template("{{ strftime_now('%Y') }}").reads_time());
  EXPECT_FALSE(Template("strftime_now").reads_time());
}

TEST(Jinja, LimitsTheSource) {
  EXPECT_EQ(render(std::string(limits::source, 'a')).size(), limits::source);
  EXPECT_ERROR(render(std::string(limits::source + 1, 'a')), "larger than 256 KiB");
  EXPECT_ERROR(render(repeated("{{1}}", 11000)), "more than 32768 tokens");
  for (const char* opening : {"(", "[", "{1:", "not ", "-", "f(", "a[", "1 if 1 else ", "a is b ["})
    EXPECT_ERROR(render("{{ " + repeated(opening, 5000) +
                        repeated("}", opening[0] == '{' ? 5000 : 0) + " }}"),
                 "nested more than 64 deep")
        << opening;
  EXPECT_ERROR(render(repeated("{% if 1 %}", 5000)), "nested more than 64 deep");
  EXPECT_ERROR(render("{% set " + repeated("(", 5000) + " %}"), "nested more than 64 deep");
  for (const char* link : {"+1", ".a", "|e", "()", "[0]", " or 1", " if 1"})
    EXPECT_ERROR(render("{{ a" + repeated(link, 5000) + " }}"), "more than 256 operators deep")
        << link;
  EXPECT_EQ(render("{{ 0" + repeated("+1", 200) + " }}"), "200");
}

TEST(Jinja, LimitsDepth) {
  EXPECT_ERROR(render("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"),
               "nested more than 512 deep");
  EXPECT_ERROR(render("{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}"),
               "nested more than 512 deep");
  for (const char* next : {"[ns.x]", "{1: ns.x}", "[ns.x].count"})
    EXPECT_ERROR(render(iterate("1", next)), "lists and dicts are nested more than 256 deep")
        << next;
  // A long chain of namespaces, and a cycle, are freed without recursion or a leak.
  EXPECT_EQ(render("{% set ns = namespace() %}{% set ns.x = ns %}{% for i in range(8000) %}"
                   "{% set ns.x = namespace(x=ns.x) %}{% endfor %}a"),
            "a");
}

TEST(Jinja, LimitsSteps) {
  EXPECT_ERROR(
      render(
          "{% set s = 'a' * 1000000 %}{% for i in range(100000) %}{{ s in s ~ '' }}{% endfor %}"),
      std::format("more than {} steps", limits::steps));
}

TEST(Jinja, LimitsText) {
  EXPECT_EQ(render("{{ 'a' * 1048576 }}").size(), limits::text);
  for (const std::string& source :
       {iterate("'a'", "ns.x + ns.x"), iterate("'aa'", "ns.x.replace('a', ns.x)"),
        iterate("'\"'", "ns.x | tojson"), std::string("{{ 'a' * 1048576 }}b"),
        std::string("{{ 'a' * 10 ** 18 }}"), std::string("{{ '%999999999999d' % 1 }}"),
        std::string("{{ 'a'.center(10 ** 18) }}"), std::string("{{ [['a' * 999] * 999] * 999 }}")})
    EXPECT_ERROR(render(source), "the text is longer than 1 MiB") << source;
}

TEST(Jinja, LimitsTheMemoryThatItHolds) {
  for (const std::string& source :
       {iterate("[1]", "ns.x + ns.x"), iterate("[]", "ns.x + ['a' * 99999]"),
        iterate("[]", "ns.x + [range(99999)]"), std::string("{{ [1] * 10 ** 18 }}"),
        std::string("{{ ('a' * 999999) | list }}"), std::string("{{ (',' * 999999).split(',') }}"),
        std::string("{% macro m() %}{{ 'a' * 99999 }}{{ m() }}{% endmacro %}{{ m() }}")})
    EXPECT_ERROR(render(source), "its values take more than 8 MiB") << source;
  // What it has let go of does not count.
  EXPECT_EQ(render(iterate("''", "namespace(a=[s ~ i]).a[0]") + "{{ ns.x | length }}",
                   {{"s", std::string(995, 'a')}}),
            "1000");
}

}  // namespace
}  // namespace snug::jinja
