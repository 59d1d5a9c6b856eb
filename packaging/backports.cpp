// What Snug's compiler expects of the C++ library, and GCC 11's lacks. A process has only one such
// library, often the system's, so each shipped binary keeps these to itself. auditwheel names any
// that is missing.
#include <bits/c++config.h>

// NOLINTBEGIN: the names are the library's.
#undef _GLIBCXX_EXTERN_TEMPLATE
#define _GLIBCXX_EXTERN_TEMPLATE 0

#include <condition_variable>
#include <format>
#include <ios>
#include <string>

namespace std {

template class basic_string<char>;
template __format::_Sink_iter<char> __format::__do_vformat_to<char, 1>(__format::_Sink_iter<char>,
                                                                       string_view,
                                                                       format_context&);

void condition_variable::wait(unique_lock<mutex>& lock) { _M_cond.wait(*lock.mutex()); }

// A newer library constructs the standard streams itself, and has this name to show that it does.
void ios_base_library_init() {}
[[gnu::init_priority(101)]] static const ios_base::Init streams;

}  // namespace std
// NOLINTEND
