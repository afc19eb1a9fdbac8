; Where the calling thread's stack ends. Asking the system is slow, so each thread asks once.

; One more than the pthread key under which each thread keeps its stack's bottom; zero until there is one.
@stack.key = internal global i64 0

declare void @system.find_stack(ptr, ptr)
declare i32 @pthread_key_create(ptr, ptr)
declare i32 @pthread_key_delete(i64)
declare ptr @pthread_getspecific(i64)
declare i32 @pthread_setspecific(i64, ptr)

; Negative if the system has no key left.
define internal i64 @stack.get_key() {
entry:
  %slot = alloca i64
  %stored = load atomic i64, ptr @stack.key acquire, align 8
  %exists = icmp ne i64 %stored, 0
  br i1 %exists, label %done, label %create
create:
  store i64 0, ptr %slot ; A key has 32 bits on Linux, and 64 on macOS.
  %error = call i32 @pthread_key_create(ptr %slot, ptr null)
  %created = icmp eq i32 %error, 0
  br i1 %created, label %publish, label %done
publish:
  %own = load i64, ptr %slot
  %offer = add i64 %own, 1
  %attempt = cmpxchg ptr @stack.key, i64 0, i64 %offer acq_rel acquire
  %rival = extractvalue {i64, i1} %attempt, 0
  %won = extractvalue {i64, i1} %attempt, 1
  br i1 %won, label %done, label %withdraw
withdraw:
  call i32 @pthread_key_delete(i64 %own)
  br label %done
done:
  %successor = phi i64 [%stored, %entry], [0, %create], [%offer, %publish], [%rival, %withdraw]
  %key = sub i64 %successor, 1
  ret i64 %key
}

; The lowest address to use, or 1 if it is unknown. Of an unlimited stack only 256 MB count.
define internal i64 @stack.get_bottom() {
entry:
  %bottom.slot = alloca i64
  %size.slot = alloca i64
  %key = call i64 @stack.get_key()
  %keyless = icmp slt i64 %key, 0
  br i1 %keyless, label %done, label %recall
recall:
  %kept = call ptr @pthread_getspecific(i64 %key)
  %known = ptrtoint ptr %kept to i64
  %first = icmp eq i64 %known, 0
  br i1 %first, label %ask, label %done
ask:
  store i64 1, ptr %bottom.slot
  store i64 0, ptr %size.slot
  call void @system.find_stack(ptr %bottom.slot, ptr %size.slot)
  %lowest = load i64, ptr %bottom.slot
  %size = load i64, ptr %size.slot
  %excess = call i64 @llvm.usub.sat.i64(i64 %size, i64 268435456)
  %found = add i64 %lowest, %excess
  %value = inttoptr i64 %found to ptr
  call i32 @pthread_setspecific(i64 %key, ptr %value)
  br label %done
done:
  %bottom = phi i64 [1, %entry], [%known, %recall], [%found, %ask]
  ret i64 %bottom
}

; See `stack_limit` in abi.py. A stack that is not the thread's own, such as a coroutine's, is taken to have 256 KB left.
define i64 @tvmscript_tx_stack_limit() nounwind {
  %marker = alloca i8
  %here = ptrtoint ptr %marker to i64
  %bottom = call i64 @stack.get_bottom()
  %room = sub i64 %here, %bottom
  %own = icmp ule i64 %room, 268435456
  %guess = sub i64 %here, 262144
  %limit = select i1 %own, i64 %bottom, i64 %guess
  ret i64 %limit
}
