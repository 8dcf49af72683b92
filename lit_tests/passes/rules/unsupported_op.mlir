// RUN: not shardcheck lint %s --stage input --supported %S/Inputs/narrow.toml | FileCheck %s
// RUN: shardcheck lint %s --stage input --supported %S/Inputs/wide.toml | FileCheck %s --check-prefix=CLEAN
// CLEAN: 0 errors, 0 warnings

func.func @main(%x: tensor<2xf32>, %y: tensor<?xf64>) -> tensor<f32> {
  // CHECK-DAG: the op stablehlo.tanh is not supported: 2 uses, at unsupported_op.mlir:7, unsupported_op.mlir:8
  %0 = stablehlo.tanh %x : tensor<2xf32>
  %1 = stablehlo.tanh %0 : tensor<2xf32>
  // CHECK-DAG: the dtype f64 is not supported: 1 use
  // CHECK-DAG: the dynamic shape f64[?] is not supported: 1 use
  %2 = stablehlo.add %y, %y : tensor<?xf64>
  %3 = stablehlo.custom_call @softmax(%1) : (tensor<2xf32>) -> tensor<2xf32>
  // CHECK-DAG: the custom call erf is not supported: 1 use
  %4 = stablehlo.custom_call @erf(%3) : (tensor<2xf32>) -> tensor<2xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  // CHECK-DAG: the op stablehlo.maximum is not supported: 1 use
  %5 = stablehlo.reduce(%4 init: %zero) applies stablehlo.maximum across dimensions = [0] : (tensor<2xf32>, tensor<f32>) -> tensor<f32>
  return %5 : tensor<f32>
}
// CHECK: 5 errors, 0 warnings

// RUN: echo > %t.toml
// RUN: not shardcheck lint %s --stage input --supported %t.toml 2>&1 | FileCheck %s --check-prefix=EMPTY
// EMPTY: is empty; list ops
