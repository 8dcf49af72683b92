// A native function pass nests by itself, and takes its options as under sdy_opt.
// RUN: shardcheck opt %s -sdy-basic-propagate -sdy-insert-explicit-reshards='enable-full-version=true' | FileCheck %s
// RUN: shardcheck opt --pass-pipeline='builtin.module(sdy-basic-propagate,func.func(sdy-insert-explicit-reshards{enable-full-version=true}))' < %s | FileCheck %s

sdy.mesh @mesh = <["x"=2, "y"=2]>

func.func @main(%a: tensor<8x16xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {"y"}]>}, %b: tensor<16x4xf32>) -> tensor<8x4xf32> {
  %product = stablehlo.dot %a, %b : (tensor<8x16xf32>, tensor<16x4xf32>) -> tensor<8x4xf32>
  return %product : tensor<8x4xf32>
}

// CHECK-LABEL: func.func @main(
// CHECK-SAME:  tensor<16x4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"y", ?}, {?}]>}
// CHECK-NEXT:  %[[PARTIAL:.*]] = stablehlo.dot
// CHECK-NEXT:  sdy.all_reduce {"y"} %[[PARTIAL]]
