// RUN: shardcheck opt %s -collectives | FileCheck %s

// One entry for each op, however often it is called: 3 trips x 2 calls, and 1 call outside.
// CHECK: collective_permute axes={axis_0} f32[2] -> f32[2] executions=7 bytes=8 in_loop
// A loop's condition runs once more than its body.
// CHECK-DAG: f32[3] -> f32[3] executions=4 bytes=12 in_loop
// Neither a branch nor a loop with a bound from outside has a static count.
// CHECK-DAG: f32[4] -> f32[4] executions=? bytes=16
// CHECK-DAG: f32[5] -> f32[5] executions=? bytes=20 in_loop
// Nothing calls this one.
// CHECK: f32[6] -> f32[6] executions=0
// CHECK: total collectives: 5 (collective_permute=5)

#swap = dense<[[0, 1], [1, 0]]> : tensor<2x2xi64>

func.func private @swap(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "stablehlo.collective_permute"(%x) {source_target_pairs = #swap} : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

func.func @main(%x: tensor<2xf32>, %n: tensor<i32>, %p: tensor<i1>) -> tensor<2xf32> {
  %ten = stablehlo.constant dense<10> : tensor<i32>
  %two = stablehlo.constant dense<2> : tensor<i32>
  %four = stablehlo.constant dense<4> : tensor<i32>
  %first = func.call @swap(%x) : (tensor<2xf32>) -> tensor<2xf32>
  // Counts down: 10, 6, 2.
  %down:2 = stablehlo.while(%i = %ten, %v = %first) : tensor<i32>, tensor<2xf32>
  cond {
    %c = stablehlo.constant dense<0.0> : tensor<3xf32>
    %s = "stablehlo.collective_permute"(%c) {source_target_pairs = #swap} : (tensor<3xf32>) -> tensor<3xf32>
    %go = stablehlo.compare LE, %two, %i : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %a = func.call @swap(%v) : (tensor<2xf32>) -> tensor<2xf32>
    %b = func.call @swap(%a) : (tensor<2xf32>) -> tensor<2xf32>
    %next = stablehlo.subtract %i, %four : tensor<i32>
    stablehlo.return %next, %b : tensor<i32>, tensor<2xf32>
  }
  %c4 = stablehlo.constant dense<0.0> : tensor<4xf32>
  %chosen = "stablehlo.if"(%p) ({
    %s = "stablehlo.collective_permute"(%c4) {source_target_pairs = #swap} : (tensor<4xf32>) -> tensor<4xf32>
    stablehlo.return %s : tensor<4xf32>
  }, {
    stablehlo.return %c4 : tensor<4xf32>
  }) : (tensor<i1>) -> tensor<4xf32>
  %open = stablehlo.while(%i = %two) : tensor<i32>
  cond {
    %go = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %c = stablehlo.constant dense<0.0> : tensor<5xf32>
    %s = "stablehlo.collective_permute"(%c) {source_target_pairs = #swap} : (tensor<5xf32>) -> tensor<5xf32>
    %next = stablehlo.add %i, %two : tensor<i32>
    stablehlo.return %next : tensor<i32>
  }
  return %down#1 : tensor<2xf32>
}

func.func private @unused(%x: tensor<6xf32>) -> tensor<6xf32> {
  %0 = "stablehlo.collective_permute"(%x) {source_target_pairs = #swap} : (tensor<6xf32>) -> tensor<6xf32>
  return %0 : tensor<6xf32>
}
