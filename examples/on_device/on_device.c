/* Teaches a chat model a few facts from strings, saves the LoRA adapter, and asks the model.
 *
 *   on_device_c MODEL_FOLDER ADAPTER_FOLDER BUDGET_MIB [OFFLOAD_FOLDER]
 */
#include <snug/snug.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* Each goes through the model's chat template, and so does the prompt of snug_generate. */
static const snug_text_row rows[] = {
    {"Where is the spare key?", "Under the blue flower pot."},
    {"When is the bin collected?", "On Tuesday, before eight."},
    {"What is the cat called?", "Marmalade."},
    {"Which fuse is for the shed?", "The third from the left, marked with green tape."}};

static void check(snug_result result) {
  if (result == SNUG_DONE) return;
  fprintf(stderr, "%s\n", snug_last_error());
  _Exit(result);
}

static double peak_mib(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return (double)usage.ru_maxrss / 1024;
}

static int32_t print_token(void* file, int32_t id, const char* text) {
  (void)id;
  return fputs(text, file) >= 0 && fflush(file) == 0;
}

int main(int count, char** words) {
  if (count < 4) {
    fputs("give MODEL_FOLDER ADAPTER_FOLDER BUDGET_MIB [OFFLOAD_FOLDER]\n", stderr);
    return 1;
  }
  for (int i = 1; i < count; ++i)
    if (strpbrk(words[i], "\"\\")) {
      fputs("this example does not escape quotes or backslashes for JSON\n", stderr);
      return 1;
    }
  const char* quote = count > 4 ? "\"" : "";
  char json[16384];
  snprintf(json, sizeof json,
           "{\"model\": {\"type\": \"transformer\", \"path\": \"%s\","
           "             \"lora\": {\"rank\": 8, \"alpha\": 32}},"
           " \"data\": {\"sequence\": 64}, \"optimizer\": {\"lr\": 0.002},"
           " \"accumulation\": {\"micro_batch\": 4},"
           " \"memory\": {\"budget\": \"%sMiB\", \"offload\": {\"dir\": %s%s%s}}}",
           words[1], words[3], quote, count > 4 ? words[4] : "null", quote);

  const double before = peak_mib();
  snug_trainer* trainer = NULL;
  check(snug_create(json, &trainer));
  fputs(snug_warnings(trainer), stderr);
  for (int step = 1; step <= 20; ++step) {
    double loss = 0;
    check(snug_step_text(trainer, rows, 4, &loss));
    printf("update %d: loss %.3f\n", step, loss);
  }
  check(snug_save_adapter(trainer, words[2]));
  const snug_generate_options options = {
      .struct_size = sizeof options, .tokens = 16, .on_token = print_token, .user = stdout};
  check(snug_generate(trainer, rows[0].prompt, &options, NULL));
  printf("\nSnug added %.1f MiB\n", peak_mib() - before);
  snug_destroy(trainer);
  return 0;
}
