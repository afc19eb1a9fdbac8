; What the services ask of Linux.

declare i32 @sigfillset(ptr)
declare i32 @sigdelset(ptr, i32)
declare i32 @pthread_sigmask(i32, ptr, ptr)

; Blocks every signal but those of a thread's own faults, which a crash handler must still see.
define void @system.block_signals(ptr %previous) {
  %set = alloca [128 x i8], align 16
  call i32 @sigfillset(ptr %set)
  call i32 @sigdelset(ptr %set, i32 4) ; SIGILL
  call i32 @sigdelset(ptr %set, i32 8) ; SIGFPE
  call i32 @sigdelset(ptr %set, i32 7) ; SIGBUS
  call i32 @sigdelset(ptr %set, i32 11) ; SIGSEGV
  call i32 @pthread_sigmask(i32 0, ptr %set, ptr %previous) ; SIG_BLOCK
  ret void
}

define void @system.restore_signals(ptr %previous) {
  call i32 @pthread_sigmask(i32 2, ptr %previous, ptr null) ; SIG_SETMASK
  ret void
}

declare i32 @sched_getaffinity(i32, i64, ptr)
declare i64 @llvm.ctpop.i64(i64)

; The cores that this thread may run on.
define internal i64 @count_allowed_cores() {
entry:
  %mask = alloca [128 x i64]
  %error = call i32 @sched_getaffinity(i32 0, i64 1024, ptr %mask)
  %known = icmp eq i32 %error, 0
  br i1 %known, label %count, label %done
count:
  %index = phi i64 [0, %entry], [%next, %count]
  %before = phi i64 [0, %entry], [%total, %count]
  %slot = getelementptr i64, ptr %mask, i64 %index
  %word = load i64, ptr %slot
  %ones = call i64 @llvm.ctpop.i64(i64 %word)
  %total = add i64 %before, %ones
  %next = add i64 %index, 1
  %more = icmp ult i64 %next, 128
  br i1 %more, label %count, label %done
done:
  %cores = phi i64 [1, %entry], [%total, %count]
  ret i64 %cores
}

@membership = private constant [18 x i8] c"/proc/self/cgroup\00"
@hierarchies = private constant [15 x i8] c"/sys/fs/cgroup\00"

declare i64 @cgroup.quota(ptr, ptr)

define i64 @system.count_cores() {
  %allowed = call i64 @count_allowed_cores()
  %quota = call i64 @cgroup.quota(ptr @membership, ptr @hierarchies)
  %cores = call i64 @llvm.smin.i64(i64 %allowed, i64 %quota)
  ret i64 %cores
}

declare ptr @pthread_self()
declare i32 @pthread_getattr_np(ptr, ptr)
declare i32 @pthread_attr_getstack(ptr, ptr, ptr)
declare i32 @pthread_attr_destroy(ptr)

; Stores the lowest address of this thread's stack and its size, if they are known.
define void @system.find_stack(ptr %bottom, ptr %size) {
entry:
  %attributes = alloca [128 x i8], align 16
  %thread = call ptr @pthread_self()
  %error = call i32 @pthread_getattr_np(ptr %thread, ptr %attributes)
  %known = icmp eq i32 %error, 0
  br i1 %known, label %read, label %done
read:
  call i32 @pthread_attr_getstack(ptr %attributes, ptr %bottom, ptr %size)
  call i32 @pthread_attr_destroy(ptr %attributes)
  br label %done
done:
  ret void
}
