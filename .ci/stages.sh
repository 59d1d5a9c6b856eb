# What .ci/run and .ci/full share.
set -euo pipefail
cd "$(dirname "$0")/.."

# Under ASan these take as long as all other tests, and reach little code that those do not.
slow_under_asan='^(AnnealOptimum\.|Optimal\.MeetsTheSharedTable|Pack\.AgreesWithBruteForce|Conv2d\.Under'
slow_under_asan+='|Conv2d\.WinogradInSeveralTerms|Seeds/Streaming\..*/[12]'
slow_under_asan+='|Conv2d\.AsOneProduct|Seeds/OneOrder\.InClassifiers.*/([4-9]|1[01])'
slow_under_asan+='|Command\.test_(rank_failures|tools)$)'

stage() {
  "$@"
  printf 'ci: passed after %d:%02d: %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*"
}

# A job in the background gets the time that the stages leave idle. It is a process group, so that
# a failure elsewhere can end all of it.
in_background() {
  set -m
  stage nice -n 19 "$@" </dev/null &
  set +m
}
trap 'for job in $(jobs -pr); do kill -- "-$job"; done' EXIT
