snug_precompile(torch FOR torch IN "${TORCH_INSTALL_PREFIX}/include" ${TORCH_INCLUDE_DIRS} HEADERS
  ATen/CPUGeneratorImpl.h ATen/Context.h ATen/Parallel.h ATen/autocast_mode.h ATen/core/Generator.h
  ATen/core/Tensor.h ATen/core/grad_mode.h ATen/ops/cat.h ATen/ops/ones_like.h
  ATen/ops/randint.h ATen/record_function.h torch/csrc/stable/c/shim.h
  c10/core/CPUAllocator.h c10/core/Device.h c10/core/impl/VirtualGuardImpl.h
  c10/core/impl/alloc_cpu.h c10/util/ScopeExit.h c10/util/ThreadLocalDebugInfo.h torch/autograd.h
  torch/csrc/autograd/autograd.h torch/csrc/autograd/engine.h
  torch/csrc/autograd/functions/accumulate_grad.h torch/csrc/autograd/saved_variable.h
  torch/csrc/autograd/variable.h torch/csrc/profiler/orchestration/observer.h torch/nn/module.h
  torch/nn/modules/batchnorm.h torch/nn/modules/container/any.h
  torch/nn/modules/container/functional.h torch/nn/modules/container/sequential.h
  torch/nn/modules/conv.h torch/nn/modules/dropout.h torch/nn/modules/linear.h torch/nn/pimpl.h
  torch/torch.h torch/utils.h)
