// A recursive descent over the tokens: expressions in one file, statements in another.
module;
#include <cstddef>
#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

module snug.jinja:parser;

import :syntax;

namespace snug::jinja {

class Parser {
 public:
  explicit Parser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  Tree tree();

 private:
  using Type = Expression::Type;
  using Rule = Expression (Parser::*)();
  using Words = std::initializer_list<std::string_view>;

  /// One level of the descent, while it lives.
  class Nested {
   public:
    explicit Nested(Parser& parser);
    Nested(const Nested&) = delete;
    ~Nested() { --parser_.nesting_; }

   private:
    Parser& parser_;
  };

  const Token& peek(std::size_t ahead = 0) const;
  /// Whether that name or symbol comes next.
  bool is(std::string_view word, std::size_t ahead = 0) const;
  bool take(std::string_view word);
  void expect(std::string_view word);
  Value expect(Token::Type type, std::string_view wanted);
  Value name() { return expect(Token::Type::Name, "a name"); }
  [[noreturn]] void refuse_token(std::string_view wanted) const;

  Expression node(Type type, Value value = {}) const;
  Expression node(Type type, Expression first, Value value = {}) const;
  void append(Expression& parent, Expression operand) const;

  /// One of `rule`, or several with commas between them.
  Expression tuple(Rule rule);
  Expression conditional();
  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression arithmetic(std::size_t level);
  Expression sign();
  Expression primary();
  Expression variable();
  Expression collection(Type type, std::string_view close);
  Expression postfix(Expression owner);
  Expression subscript(Expression owner);
  Expression filters(Expression subject);
  Expression filter(Expression subject);
  Expression test(Expression subject);
  Expression with_arguments(Expression call);

  /// The statements up to a tag that starts with one of `ends`, whose name comes next.
  Block block(Words ends);
  /// Closes this tag, and reads to the close of the tag `end`.
  Block body(std::string_view end);
  void close();
  Statement statement();
  If if_statement();
  For for_statement();
  Statement set_statement();
  Capture capture(Expression filters, std::string_view end);
  With with_statement();
  std::vector<Set> parameters();
  Macro macro(Value name, std::vector<Set> parameters, std::string_view end);
  CallBlock call_statement();
  Expression target();

  std::vector<Token> tokens_;
  std::size_t at_ = 0;
  int nesting_ = 0;
  int loops_ = 0;  ///< around this point, inside the innermost macro
  bool reads_time_ = false;
};

}  // namespace snug::jinja
