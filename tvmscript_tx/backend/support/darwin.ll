; What the services ask of macOS.

declare i32 @sigfillset(ptr)
declare i32 @sigdelset(ptr, i32)
declare i32 @pthread_sigmask(i32, ptr, ptr)

; Blocks every signal but those of a thread's own faults, which a crash handler must still see.
define void @system.block_signals(ptr %previous) {
  %set = alloca [128 x i8], align 16
  call i32 @sigfillset(ptr %set)
  call i32 @sigdelset(ptr %set, i32 4) ; SIGILL
  call i32 @sigdelset(ptr %set, i32 8) ; SIGFPE
  call i32 @sigdelset(ptr %set, i32 10) ; SIGBUS
  call i32 @sigdelset(ptr %set, i32 11) ; SIGSEGV
  call i32 @pthread_sigmask(i32 1, ptr %set, ptr %previous) ; SIG_BLOCK
  ret void
}

define void @system.restore_signals(ptr %previous) {
  call i32 @pthread_sigmask(i32 3, ptr %previous, ptr null) ; SIG_SETMASK
  ret void
}

declare i64 @sysconf(i32)

define i64 @system.count_cores() {
  %cores = call i64 @sysconf(i32 58) ; _SC_NPROCESSORS_ONLN
  ret i64 %cores
}

declare ptr @pthread_self()
declare ptr @pthread_get_stackaddr_np(ptr)
declare i64 @pthread_get_stacksize_np(ptr)

; Stores the lowest address of this thread's stack and its size.
define void @system.find_stack(ptr %bottom, ptr %size) {
  %thread = call ptr @pthread_self()
  %top = call ptr @pthread_get_stackaddr_np(ptr %thread)
  %bytes = call i64 @pthread_get_stacksize_np(ptr %thread)
  %address = ptrtoint ptr %top to i64
  %lowest = sub i64 %address, %bytes
  store i64 %lowest, ptr %bottom
  store i64 %bytes, ptr %size
  ret void
}
