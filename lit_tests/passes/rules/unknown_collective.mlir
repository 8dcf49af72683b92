// RUN: shardcheck opt %s -allow-unregistered-dialect -unknown-collective | FileCheck %s

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  // CHECK: unknown_collective.mlir:5: warning: npu.all_reduce looks like a collective
  %0 = "npu.all_reduce"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  // CHECK: warning: ncclAllGather looks like a collective
  %1 = stablehlo.custom_call @ncclAllGather(%0) : (tensor<2xf32>) -> tensor<2xf32>
  %2 = "npu.gather"(%1) : (tensor<2xf32>) -> tensor<2xf32>
  %3 = stablehlo.custom_call @reduce_precision(%2) : (tensor<2xf32>) -> tensor<2xf32>
  // CHECK: warning: mpi_bcast_ffi looks like a collective
  %4 = stablehlo.custom_call @mpi_bcast_ffi(%3) : (tensor<2xf32>) -> tensor<2xf32>
  // CHECK: warning: shard.shift looks like a collective
  %5 = "shard.shift"(%4) : (tensor<2xf32>) -> tensor<2xf32>
  %6 = stablehlo.custom_call @compiled_groupsum(%5) : (tensor<2xf32>) -> tensor<2xf32>
  return %6 : tensor<2xf32>
}
// CHECK: total findings: 4
