// A built plugin depends on every number here. Only a struct that starts with `size` may grow.
#include <gmock/gmock.h>
#include <snug/plugin.h>

#include <array>
#include <cstddef>

namespace {

using testing::ElementsAre;

#define AT(field) offsetof(Struct, field)

TEST(PluginAbi, KeepsItsLayout) {
  {
    using Struct = snug_value;
    EXPECT_EQ(sizeof(Struct), 56);
    EXPECT_THAT((std::array{AT(size), AT(type), AT(key), AT(integer), AT(number), AT(string),
                            AT(items), AT(item_count)}),
                ElementsAre(0, 4, 8, 16, 24, 32, 40, 48));
  }
  {
    using Struct = snug_option;
    EXPECT_EQ(sizeof(Struct), 32);
    EXPECT_THAT((std::array{AT(size), AT(type), AT(name), AT(default_json), AT(meaning)}),
                ElementsAre(0, 4, 8, 16, 24));
  }
  {
    using Struct = snug_tensor;
    EXPECT_EQ(sizeof(Struct), 40);
    EXPECT_THAT((std::array{AT(size), AT(kind), AT(name), AT(bytes), AT(flags), AT(producer),
                            AT(replaces)}),
                ElementsAre(0, 4, 8, 16, 24, 28, 32));
  }
  {
    using Struct = snug_in_place;
    EXPECT_EQ(sizeof(Struct), 8);
    EXPECT_THAT((std::array{AT(output), AT(input)}), ElementsAre(0, 4));
  }
  {
    using Struct = snug_op;
    EXPECT_EQ(sizeof(Struct), 88);
    EXPECT_THAT((std::array{AT(size), AT(phase), AT(name), AT(inputs), AT(input_count), AT(outputs),
                            AT(output_count), AT(in_place), AT(in_place_count), AT(scratch_bytes),
                            AT(cost), AT(flags), AT(layer)}),
                ElementsAre(0, 4, 8, 16, 24, 32, 40, 48, 56, 64, 72, 80, 84));
  }
  {
    using Struct = snug_layer;
    EXPECT_EQ(sizeof(Struct), 64);
    EXPECT_THAT((std::array{AT(size), AT(name), AT(type), AT(forward_cost), AT(backward_cost),
                            AT(output_bytes), AT(saved_bytes), AT(parameter_count)}),
                ElementsAre(0, 8, 16, 24, 32, 40, 48, 56));
  }
  {
    using Struct = snug_problem;
    EXPECT_EQ(sizeof(Struct), 56);
    EXPECT_THAT((std::array{AT(size), AT(tensors), AT(tensor_count), AT(ops), AT(op_count),
                            AT(layers), AT(layer_count)}),
                ElementsAre(0, 8, 16, 24, 32, 40, 48));
  }
  {
    using Struct = snug_action;
    EXPECT_EQ(sizeof(Struct), 8);
    EXPECT_THAT((std::array{AT(kind), AT(index)}), ElementsAre(0, 4));
  }
  {
    using Struct = snug_plan_request;
    EXPECT_EQ(sizeof(Struct), 120);
    EXPECT_THAT(
        (std::array{AT(size), AT(problem), AT(options), AT(budget_bytes), AT(workspace_bytes),
                    AT(seed), AT(effort), AT(start), AT(start_count), AT(host), AT(keep_layers),
                    AT(chain_schedule), AT(graph_schedule), AT(explain), AT(seconds_left)}),
        ElementsAre(0, 8, 16, 24, 32, 40, 48, 56, 64, 72, 80, 88, 96, 104, 112));
  }
  {
    using Struct = snug_checkpointing;
    EXPECT_EQ(sizeof(Struct), 16);
    EXPECT_THAT((std::array{AT(size), AT(flags), AT(plan)}), ElementsAre(0, 4, 8));
  }
  {
    using Struct = snug_accumulation_setup;
    EXPECT_EQ(sizeof(Struct), 48);
    EXPECT_THAT(
        (std::array{AT(size), AT(options), AT(batch), AT(micro_batch), AT(host), AT(explain)}),
        ElementsAre(0, 8, 16, 24, 32, 40));
  }
  {
    using Struct = snug_batch_query;
    EXPECT_EQ(sizeof(Struct), 32);
    EXPECT_THAT((std::array{AT(size), AT(update), AT(host), AT(explain)}),
                ElementsAre(0, 8, 16, 24));
  }
  {
    using Struct = snug_update_report;
    EXPECT_EQ(sizeof(Struct), 88);
    EXPECT_THAT((std::array{AT(size), AT(update), AT(samples), AT(counted), AT(loss),
                            AT(gradient_norm), AT(probe_samples), AT(probe_counted),
                            AT(probe_gradient_norm), AT(host), AT(explain)}),
                ElementsAre(0, 8, 16, 24, 32, 40, 48, 56, 64, 72, 80));
  }
  {
    using Struct = snug_save_request;
    EXPECT_EQ(sizeof(Struct), 32);
    EXPECT_THAT((std::array{AT(size), AT(host), AT(write), AT(explain)}),
                ElementsAre(0, 8, 16, 24));
  }
  {
    using Struct = snug_restore_request;
    EXPECT_EQ(sizeof(Struct), 40);
    EXPECT_THAT((std::array{AT(size), AT(bytes), AT(count), AT(host), AT(explain)}),
                ElementsAre(0, 8, 16, 24, 32));
  }
  {
    using Struct = snug_accumulation;
    EXPECT_EQ(sizeof(Struct), 72);
    EXPECT_THAT((std::array{AT(size), AT(create), AT(destroy), AT(largest_batch), AT(next_batch),
                            AT(probe_samples), AT(observe), AT(save), AT(restore)}),
                ElementsAre(0, 8, 16, 24, 32, 40, 48, 56, 64));
  }
  {
    using Struct = snug_plugin;
    EXPECT_EQ(sizeof(Struct), 72);
    EXPECT_THAT(
        (std::array{AT(size), AT(abi_version), AT(kind), AT(name), AT(description), AT(options),
                    AT(option_count), AT(checkpointing), AT(accumulation), AT(optimizer)}),
        ElementsAre(0, 4, 8, 16, 24, 32, 40, 48, 56, 64));
  }
}

TEST(PluginAbi, KeepsTheLayoutForOptimizers) {
  {
    using Struct = snug_optimizer_setup;
    EXPECT_EQ(sizeof(Struct), 32);
    EXPECT_THAT((std::array{AT(size), AT(options), AT(host), AT(explain)}),
                ElementsAre(0, 8, 16, 24));
  }
  {
    using Struct = snug_shape;
    EXPECT_EQ(sizeof(Struct), 16);
    EXPECT_THAT((std::array{AT(extents), AT(rank)}), ElementsAre(0, 8));
  }
  {
    using Struct = snug_state;
    EXPECT_EQ(sizeof(Struct), 40);
    EXPECT_THAT((std::array{AT(size), AT(dtype), AT(name), AT(block), AT(shape)}),
                ElementsAre(0, 4, 8, 16, 24));
  }
  {
    using Struct = snug_layout_request;
    EXPECT_EQ(sizeof(Struct), 56);
    EXPECT_THAT(
        (std::array{AT(size), AT(shape), AT(host), AT(add_state), AT(ask_passes), AT(explain)}),
        ElementsAre(0, 8, 24, 32, 40, 48));
  }
  {
    using Struct = snug_state_values;
    EXPECT_EQ(sizeof(Struct), 24);
    EXPECT_THAT((std::array{AT(data), AT(count), AT(dtype)}), ElementsAre(0, 8, 16));
  }
  {
    using Struct = snug_piece;
    EXPECT_EQ(sizeof(Struct), 144);
    EXPECT_THAT(
        (std::array{AT(size), AT(pass), AT(update), AT(learning_rate), AT(weight_decay), AT(shape),
                    AT(first), AT(count), AT(gradient_scale), AT(gradient), AT(weight), AT(state),
                    AT(state_count), AT(statistics), AT(sums), AT(statistic_count), AT(host),
                    AT(explain)}),
        ElementsAre(0, 4, 8, 16, 24, 32, 48, 56, 64, 72, 80, 88, 96, 104, 112, 120, 128, 136));
  }
  {
    using Struct = snug_optimizer;
    EXPECT_EQ(sizeof(Struct), 80);
    EXPECT_THAT(
        (std::array{AT(size), AT(learning_rate), AT(fine_tuning_rate), AT(weight_decay), AT(create),
                    AT(destroy), AT(lay_out), AT(update), AT(measure), AT(conclude)}),
        ElementsAre(0, 8, 16, 24, 32, 40, 48, 56, 64, 72));
  }
}

}  // namespace
