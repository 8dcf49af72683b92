// RUN: shardcheck opt %s -missing-channel | FileCheck %s
// RUN: shardcheck opt %s -malformed-groups | FileCheck %s --check-prefix=SPEC

module attributes {mhlo.num_partitions = 2 : i32, mhlo.num_replicas = 1 : i32} {
  func.func @main(%x: tensor<2xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
    // CHECK: missing_channel.mlir:8: warning: {{.*}} without channel_id and use_global_device_ids
    // SPEC: its ids count replicas, of which there are 1, and it names 1
    %bare = "stablehlo.all_gather"(%x) {all_gather_dim = 0 : i64, replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<2xf32>) -> tensor<4xf32>
    %advised = "stablehlo.all_gather"(%x) {all_gather_dim = 0 : i64, replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, use_global_device_ids} : (tensor<2xf32>) -> tensor<4xf32>
    return %bare, %advised : tensor<4xf32>, tensor<4xf32>
  }
}
// CHECK: total findings: 1
// SPEC: total findings: 1
