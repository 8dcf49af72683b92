// RUN: shardcheck opt %s --split-input-file --check-meaning -form-reduce-scatter -canonicalize | FileCheck %s
// RUN: shardcheck opt %s --split-input-file -form-reduce-scatter=min-bytes=4096 -collectives | FileCheck %s --check-prefix=SMALL

// SMALL: total collectives: 1 (all_reduce=1)
// SMALL: total collectives: 5 (all_reduce=5)

module attributes {mhlo.num_partitions = 4 : i32} {
  sdy.mesh @mesh = <["x"=4]>

  // CHECK-LABEL: func.func @in_order(
  // CHECK:       %[[PART:.*]] = "stablehlo.reduce_scatter"(%arg1)
  // CHECK-SAME:  replica_groups = dense<{{\[\[}}0, 1, 2, 3]]> : tensor<1x4xi64>, scatter_dimension = 1
  // CHECK:       (tensor<2x8xf32>) -> tensor<2x2xf32>
  // CHECK-NEXT:  sdy.return %[[PART]]
  func.func @in_order(%a: tensor<8x8xf32>) -> tensor<2x8xf32> {
    %r = sdy.manual_computation(%a) in_shardings=[<@mesh, [{"x"}, {}]>] out_shardings=[<@mesh, [{}, {"x"}]>] manual_axes={"x"} (%x: tensor<2x8xf32>) {
      %sum = "stablehlo.all_reduce"(%x) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>, use_global_device_ids}> ({
      ^bb0(%p: tensor<f32>, %q: tensor<f32>):
        %s = stablehlo.add %p, %q : tensor<f32>
        stablehlo.return %s : tensor<f32>
      }) : (tensor<2x8xf32>) -> tensor<2x8xf32>
      %zero = stablehlo.constant dense<0> : tensor<ui32>
      %two = stablehlo.constant dense<2> : tensor<ui32>
      %id = stablehlo.partition_id : tensor<ui32>
      %offset = stablehlo.multiply %id, %two : tensor<ui32>
      %part = stablehlo.dynamic_slice %sum, %zero, %offset, sizes = [2, 2] : (tensor<2x8xf32>, tensor<ui32>, tensor<ui32>) -> tensor<2x2xf32>
      sdy.return %part : tensor<2x2xf32>
    } : (tensor<8x8xf32>) -> tensor<2x8xf32>
    return %r : tensor<2x8xf32>
  }
}

// -----

// A partitioned program, in which offsets come from a table as they do in XLA's.

// The group is reordered to give each device its own part, and the reducer is kept.
// CHECK-LABEL: func.func @reversed_maximum(
// CHECK-NEXT:  stablehlo.reduce_scatter
// CHECK-SAME:  dense<{{\[\[}}3, 2, 1, 0]]>
// CHECK:       stablehlo.maximum
// CHECK-NOT:   dynamic_slice
func.func @reversed_maximum(%x: tensor<2x8xf32>) -> (tensor<2x2xf32>) {
  %sum = "stablehlo.all_reduce"(%x) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>, use_global_device_ids}> ({
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %s = stablehlo.maximum %p, %q : tensor<f32>
    stablehlo.return %s : tensor<f32>
  }) : (tensor<2x8xf32>) -> tensor<2x8xf32>
  %table = stablehlo.constant dense<[6, 4, 2, 0]> : tensor<4xui32>
  %id = stablehlo.partition_id : tensor<ui32>
  %entry = stablehlo.dynamic_slice %table, %id, sizes = [1] : (tensor<4xui32>, tensor<ui32>) -> tensor<1xui32>
  %offset = stablehlo.reshape %entry : (tensor<1xui32>) -> tensor<ui32>
  %zero = stablehlo.constant dense<0> : tensor<ui32>
  %part = stablehlo.dynamic_slice %sum, %zero, %offset, sizes = [2, 2] : (tensor<2x8xf32>, tensor<ui32>, tensor<ui32>) -> tensor<2x2xf32>
  return %part : tensor<2x2xf32>
}

// The transpose moves ahead of the sum.
// CHECK-LABEL: func.func @transposed(
// CHECK-NEXT:  %[[TURNED:.*]] = stablehlo.transpose %arg0
// CHECK-NEXT:  "stablehlo.reduce_scatter"(%[[TURNED]])
// CHECK-SAME:  scatter_dimension = 0
func.func @transposed(%x: tensor<2x8xf32>) -> (tensor<2x2xf32>) {
  %sum = "stablehlo.all_reduce"(%x) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>, use_global_device_ids}> ({
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %s = stablehlo.add %p, %q : tensor<f32>
    stablehlo.return %s : tensor<f32>
  }) : (tensor<2x8xf32>) -> tensor<2x8xf32>
  %table = stablehlo.constant dense<[0, 2, 4, 6]> : tensor<4xui32>
  %id = stablehlo.partition_id : tensor<ui32>
  %entry = stablehlo.dynamic_slice %table, %id, sizes = [1] : (tensor<4xui32>, tensor<ui32>) -> tensor<1xui32>
  %offset = stablehlo.reshape %entry : (tensor<1xui32>) -> tensor<ui32>
  %zero = stablehlo.constant dense<0> : tensor<ui32>
  %turned = stablehlo.transpose %sum, dims = [1, 0] : (tensor<2x8xf32>) -> tensor<8x2xf32>
  %part = stablehlo.dynamic_slice %turned, %offset, %zero, sizes = [2, 2] : (tensor<8x2xf32>, tensor<ui32>, tensor<ui32>) -> tensor<2x2xf32>
  return %part : tensor<2x2xf32>
}

// The slice stays for the dimension that is cut and not scattered.
// CHECK-LABEL: func.func @two_groups_and_another_cut(
// CHECK:       stablehlo.reduce_scatter
// CHECK:       (tensor<2x8xf32>) -> tensor<2x4xf32>
// CHECK:       sizes = [1, 4]
func.func @two_groups_and_another_cut(%x: tensor<2x8xf32>) -> (tensor<1x4xf32>) {
  %sum = "stablehlo.all_reduce"(%x) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>, use_global_device_ids}> ({
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %s = stablehlo.add %p, %q : tensor<f32>
    stablehlo.return %s : tensor<f32>
  }) : (tensor<2x8xf32>) -> tensor<2x8xf32>
  %table = stablehlo.constant dense<[0, 0, 4, 4]> : tensor<4xui32>
  %id = stablehlo.partition_id : tensor<ui32>
  %entry = stablehlo.dynamic_slice %table, %id, sizes = [1] : (tensor<4xui32>, tensor<ui32>) -> tensor<1xui32>
  %offset = stablehlo.reshape %entry : (tensor<1xui32>) -> tensor<ui32>
  %zero = stablehlo.constant dense<0> : tensor<ui32>
  %part = stablehlo.dynamic_slice %sum, %zero, %offset, sizes = [1, 4] : (tensor<2x8xf32>, tensor<ui32>, tensor<ui32>) -> tensor<1x4xf32>
  return %part : tensor<1x4xf32>
}

// Two devices take the same part.
// CHECK-LABEL: func.func @parts_do_not_tile(
// CHECK:       stablehlo.all_reduce
// CHECK-NOT:   reduce_scatter
func.func @parts_do_not_tile(%x: tensor<2x8xf32>) -> (tensor<2x2xf32>) {
  %sum = "stablehlo.all_reduce"(%x) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>, use_global_device_ids}> ({
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %s = stablehlo.add %p, %q : tensor<f32>
    stablehlo.return %s : tensor<f32>
  }) : (tensor<2x8xf32>) -> tensor<2x8xf32>
  %table = stablehlo.constant dense<[0, 2, 2, 6]> : tensor<4xui32>
  %id = stablehlo.partition_id : tensor<ui32>
  %entry = stablehlo.dynamic_slice %table, %id, sizes = [1] : (tensor<4xui32>, tensor<ui32>) -> tensor<1xui32>
  %offset = stablehlo.reshape %entry : (tensor<1xui32>) -> tensor<ui32>
  %zero = stablehlo.constant dense<0> : tensor<ui32>
  %part = stablehlo.dynamic_slice %sum, %zero, %offset, sizes = [2, 2] : (tensor<2x8xf32>, tensor<ui32>, tensor<ui32>) -> tensor<2x2xf32>
  return %part : tensor<2x2xf32>
}

// The whole sum is needed too.
// CHECK-LABEL: func.func @another_use(
// CHECK:       stablehlo.all_reduce
// CHECK-NOT:   reduce_scatter
func.func @another_use(%x: tensor<2x8xf32>) -> (tensor<2x2xf32>, tensor<2x8xf32>) {
  %sum = "stablehlo.all_reduce"(%x) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>, use_global_device_ids}> ({
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %s = stablehlo.add %p, %q : tensor<f32>
    stablehlo.return %s : tensor<f32>
  }) : (tensor<2x8xf32>) -> tensor<2x8xf32>
  %table = stablehlo.constant dense<[0, 2, 4, 6]> : tensor<4xui32>
  %id = stablehlo.partition_id : tensor<ui32>
  %entry = stablehlo.dynamic_slice %table, %id, sizes = [1] : (tensor<4xui32>, tensor<ui32>) -> tensor<1xui32>
  %offset = stablehlo.reshape %entry : (tensor<1xui32>) -> tensor<ui32>
  %zero = stablehlo.constant dense<0> : tensor<ui32>
  %part = stablehlo.dynamic_slice %sum, %zero, %offset, sizes = [2, 2] : (tensor<2x8xf32>, tensor<ui32>, tensor<ui32>) -> tensor<2x2xf32>
  return %part, %sum : tensor<2x2xf32>, tensor<2x8xf32>
}
