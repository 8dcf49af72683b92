// RUN: shardcheck opt %s --check-meaning -hoist-collectives | FileCheck %s
// RUN: shardcheck opt %s -hoist-collectives=max-bytes=16 | FileCheck %s --check-prefix=SMALL

// SMALL-NOT: all_gather
// SMALL:     stablehlo.while
// SMALL:     stablehlo.all_gather

// What computes the operand moves too, and reads the loop's initial value.
// CHECK-LABEL: func.func @invariant(
// CHECK:       %[[NEGATED:.*]] = stablehlo.negate %arg0
// CHECK-NEXT:  %[[WHOLE:.*]] = "stablehlo.all_gather"(%[[NEGATED]])
// CHECK-NEXT:  stablehlo.while
// CHECK-NOT:   all_gather
// CHECK:       stablehlo.add %{{.*}}, %[[WHOLE]]
func.func @invariant(%shard: tensor<2xf32>, %start: tensor<8xf32>) -> tensor<8xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %trips = stablehlo.constant dense<3> : tensor<i32>
  %end:3 = stablehlo.while(%i = %zero, %w = %shard, %sum = %start) : tensor<i32>, tensor<2xf32>, tensor<8xf32>
  cond {
    %more = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %negated = stablehlo.negate %w : tensor<2xf32>
    %whole = "stablehlo.all_gather"(%negated) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>, use_global_device_ids}> : (tensor<2xf32>) -> tensor<8xf32>
    %added = stablehlo.add %sum, %whole : tensor<8xf32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %w, %added : tensor<i32>, tensor<2xf32>, tensor<8xf32>
  }
  return %end#2 : tensor<8xf32>
}

// The operand changes on each trip.
// CHECK-LABEL: func.func @changing(
// CHECK-NOT:   all_gather
// CHECK:       stablehlo.while
// CHECK:       stablehlo.all_gather
func.func @changing(%shard: tensor<2xf32>, %start: tensor<8xf32>) -> tensor<8xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %trips = stablehlo.constant dense<3> : tensor<i32>
  %end:3 = stablehlo.while(%i = %zero, %w = %shard, %sum = %start) : tensor<i32>, tensor<2xf32>, tensor<8xf32>
  cond {
    %more = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %negated = stablehlo.negate %w : tensor<2xf32>
    %whole = "stablehlo.all_gather"(%w) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>, use_global_device_ids}> : (tensor<2xf32>) -> tensor<8xf32>
    %added = stablehlo.add %sum, %whole : tensor<8xf32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %negated, %added : tensor<i32>, tensor<2xf32>, tensor<8xf32>
  }
  return %end#2 : tensor<8xf32>
}

// A barrier holds it in the loop.
// CHECK-LABEL: func.func @behind_a_barrier(
// CHECK-NOT:   all_gather
// CHECK:       stablehlo.while
// CHECK:       stablehlo.all_gather
func.func @behind_a_barrier(%shard: tensor<2xf32>, %start: tensor<8xf32>) -> tensor<8xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %trips = stablehlo.constant dense<3> : tensor<i32>
  %end:3 = stablehlo.while(%i = %zero, %w = %shard, %sum = %start) : tensor<i32>, tensor<2xf32>, tensor<8xf32>
  cond {
    %more = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %held = stablehlo.optimization_barrier %w : tensor<2xf32>
    %whole = "stablehlo.all_gather"(%held) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>, use_global_device_ids}> : (tensor<2xf32>) -> tensor<8xf32>
    %added = stablehlo.add %sum, %whole : tensor<8xf32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %w, %added : tensor<i32>, tensor<2xf32>, tensor<8xf32>
  }
  return %end#2 : tensor<8xf32>
}

// The call also takes a changing value, so it is inlined, and its function goes.
// CHECK-LABEL: func.func @through_a_call(
// CHECK:       "stablehlo.all_gather"(%arg0)
// CHECK-NEXT:  stablehlo.while
// CHECK:       stablehlo.multiply
// CHECK-NOT:   {{all_gather|@scaled}}
func.func @through_a_call(%shard: tensor<2xf32>, %start: tensor<8xf32>) -> tensor<8xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %trips = stablehlo.constant dense<3> : tensor<i32>
  %end:3 = stablehlo.while(%i = %zero, %w = %shard, %sum = %start) : tensor<i32>, tensor<2xf32>, tensor<8xf32>
  cond {
    %more = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %whole = func.call @scaled(%w, %sum) : (tensor<2xf32>, tensor<8xf32>) -> tensor<8xf32>
    %added = stablehlo.add %sum, %whole : tensor<8xf32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %w, %added : tensor<i32>, tensor<2xf32>, tensor<8xf32>
  }
  return %end#2 : tensor<8xf32>
}

func.func private @scaled(%w: tensor<2xf32>, %by: tensor<8xf32>) -> tensor<8xf32> {
  %whole = "stablehlo.all_gather"(%w) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>, use_global_device_ids}> : (tensor<2xf32>) -> tensor<8xf32>
  %product = stablehlo.multiply %whole, %by : tensor<8xf32>
  return %product : tensor<8xf32>
}
