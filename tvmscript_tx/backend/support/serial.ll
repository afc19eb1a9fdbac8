; Parallel loops on a system without pthreads: the caller runs them.

define i32 @tvmscript_tx_parallel_for(ptr %context, ptr %task, ptr %closure, i64 %count) nounwind {
  %some = icmp sgt i64 %count, 0
  br i1 %some, label %run, label %done
run:
  %status = call i32 %task(ptr %context, ptr %closure, i64 0, i64 %count)
  ret i32 %status
done:
  ret i32 0
}

; The stack's bounds are unknown: see stack.ll.
define i64 @tvmscript_tx_stack_limit() nounwind {
  %marker = alloca i8
  %here = ptrtoint ptr %marker to i64
  %limit = sub i64 %here, 262144 ; 256 KB
  ret i64 %limit
}
