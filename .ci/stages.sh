# What .ci/run and .ci/full share.
set -euo pipefail
cd "$(dirname "$0")/.."

# Under ASan these take longer than all other tests, and reach little code that those do not:
# long searches, all but the first seeds, and commands that mostly train.
slow_under_asan='^(AnnealOptimum\.|Optimal\.MeetsTheSharedTable|Pack\.AgreesWithBruteForce|Sdk\.'
slow_under_asan+='|Conv2d\.(Under|WinogradInSeveralTerms|AsOneProduct)'
slow_under_asan+='|Offloading\.WeightsMove|FrozenFiles\.AHostMayStill|Budget\.ItFollowsALimit'
slow_under_asan+='|Seeds/Streaming\..*/[12]|Seeds/.*/([3-9]|[1-9][0-9])( |$)'
slow_under_asan+='|Command\.test_(accumulation|best|classifiers|conformance|defaults|families|heads|lora'
slow_under_asan+='|lora_snapshots|optimizer|padding|precision|pretrained|provenance|quantized'
slow_under_asan+='|rank_failures|ranks|recordings|schema|tools|tune|tune_classifiers|tune_tables)$)'

stage() {
  "$@"
  printf 'ci: passed after %d:%02d: %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*"
}

# Such a job is a process group, so that a failure elsewhere can end all of it.
in_background() {
  set -m
  stage "$@" </dev/null &
  set +m
}
trap 'for job in $(jobs -pr); do kill -- "-$job"; done' EXIT
