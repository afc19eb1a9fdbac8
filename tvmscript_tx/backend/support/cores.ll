; How many threads a parallel loop uses where its caller sets no limit.

@tvm = private constant [16 x i8] c"TVM_NUM_THREADS\00"
@openmp = private constant [16 x i8] c"OMP_NUM_THREADS\00"

declare i64 @system.count_cores()
declare ptr @getenv(ptr)
declare i64 @strtoll(ptr, ptr, i32)

; The positive number that the variable `name` begins with (OpenMP's may be a list), or else `otherwise`.
define internal i64 @read_count(ptr %name, i64 %otherwise) {
entry:
  %text = call ptr @getenv(ptr %name)
  %unset = icmp eq ptr %text, null
  br i1 %unset, label %absent, label %parse
parse:
  %number = call i64 @strtoll(ptr %text, ptr null, i32 10)
  %positive = icmp sgt i64 %number, 0
  %count = select i1 %positive, i64 %number, i64 %otherwise
  ret i64 %count
absent:
  ret i64 %otherwise
}

define i64 @cores.default_threads() {
  %cores = call i64 @system.count_cores()
  %general = call i64 @read_count(ptr @openmp, i64 %cores)
  %threads = call i64 @read_count(ptr @tvm, i64 %general)
  ret i64 %threads
}
