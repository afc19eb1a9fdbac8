; The thread pool behind parallel loops, over pthreads.
;
; A loop's range is cut into one share for each thread, so a thread meets the same data in successive loops.
; A thread claims shrinking pieces of its own share, and then of the others'. The caller does the same, and
; never waits for a worker that has not arrived: a loop on a busy machine is at worst serial.
;
; `state` holds the number of the current loop, whether workers may still join it, and how many are inside.
; `owner` holds the process id while a loop runs, so the child of a fork sees a free pool, and starts it anew.
;
; Opaque types of the C library get 128 bytes, which is enough on every system.

%pool.loop = type {ptr, ptr, ptr, i64} ; context, task, closure, the least piece
%pool.share = type {i64, i64, [112 x i8]} ; next, end; a cache line apart from its neighbours

@pool.owner = internal global i32 0, align 128
@pool.process = internal global i32 0
@pool.default_threads = internal global i64 0
@pool.started = internal global i64 0
@pool.state = internal global i64 0, align 128 ; bits 32-63: the loop's number; 31: open; 0-30: workers inside
@pool.threads = internal global i64 0
@pool.status = internal global i32 0
@pool.current = internal global %pool.loop zeroinitializer
@pool.environment = internal global [128 x i8] zeroinitializer, align 16 ; the caller's `fenv_t`
@pool.sleepers = internal global i64 0, align 128
@pool.mutex = internal global [128 x i8] zeroinitializer, align 16
@pool.wakeup = internal global [128 x i8] zeroinitializer, align 16
@pool.shares = internal global [256 x %pool.share] zeroinitializer, align 128

declare i64 @cores.default_threads()
declare void @processor.pause()
declare void @system.block_signals(ptr)
declare void @system.restore_signals(ptr)

declare i32 @fegetenv(ptr)
declare i32 @fesetenv(ptr)
declare i32 @getpid()
declare i32 @sched_yield()
declare i32 @usleep(i32)
declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_setstacksize(ptr, i64)
declare i32 @pthread_attr_destroy(ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i64 @llvm.smin.i64(i64, i64)
declare i64 @llvm.smax.i64(i64, i64)

; Runs pieces of every share, beginning with share `own`, until none is left or a task has failed.
define internal void @pool.work(i64 %own, i64 %threads) noinline {
entry:
  %loop = load %pool.loop, ptr @pool.current
  %context = extractvalue %pool.loop %loop, 0
  %task = extractvalue %pool.loop %loop, 1
  %closure = extractvalue %pool.loop %loop, 2
  %least = extractvalue %pool.loop %loop, 3
  br label %share
share:
  %index = phi i64 [%own, %entry], [%following, %advance]
  %cursor = getelementptr %pool.share, ptr @pool.shares, i64 %index, i32 0
  %end.slot = getelementptr %pool.share, ptr @pool.shares, i64 %index, i32 1
  %end = load i64, ptr %end.slot
  br label %look
look:
  %begin = load atomic i64, ptr %cursor monotonic, align 8
  %left = sub i64 %end, %begin
  %some = icmp sgt i64 %left, 0
  br i1 %some, label %claim, label %advance
claim:
  %quarter = lshr i64 %left, 2
  %wanted = call i64 @llvm.smax.i64(i64 %quarter, i64 %least)
  %size = call i64 @llvm.smin.i64(i64 %wanted, i64 %left)
  %stop = add i64 %begin, %size
  %attempt = cmpxchg ptr %cursor, i64 %begin, i64 %stop monotonic monotonic
  %claimed = extractvalue {i64, i1} %attempt, 1
  br i1 %claimed, label %check, label %look
check:
  %so.far = load atomic i32, ptr @pool.status monotonic, align 4
  %sound = icmp eq i32 %so.far, 0
  br i1 %sound, label %run, label %done
run:
  %status = call i32 %task(ptr %context, ptr %closure, i64 %begin, i64 %stop)
  %succeeded = icmp eq i32 %status, 0
  br i1 %succeeded, label %look, label %fail
fail:
  store atomic i32 %status, ptr @pool.status monotonic, align 4
  br label %done
advance:
  %after = add i64 %index, 1
  %wraps = icmp eq i64 %after, %threads
  %following = select i1 %wraps, i64 0, i64 %after
  %round = icmp eq i64 %following, %own
  br i1 %round, label %done, label %share
done:
  ret void
}

; Returns once the loop's number differs from `seen`. Spins up to `patience` times, and then sleeps.
define internal void @pool.await_loop(i64 %seen, i64 %patience) {
entry:
  br label %look
look:
  %looks = phi i64 [1, %entry], [%next, %spin], [%next, %yield]
  %state = load atomic i64, ptr @pool.state monotonic, align 8
  %number = lshr i64 %state, 32
  %same = icmp eq i64 %number, %seen
  br i1 %same, label %idle, label %done
idle:
  %next = add i64 %looks, 1
  %patient = icmp ult i64 %looks, %patience
  br i1 %patient, label %spin, label %retire
spin:
  call void @processor.pause()
  %phase = urem i64 %looks, 256
  %polite = icmp eq i64 %phase, 0
  br i1 %polite, label %yield, label %look
yield:
  call i32 @sched_yield()
  br label %look
retire:
  call i32 @pthread_mutex_lock(ptr @pool.mutex)
  atomicrmw add ptr @pool.sleepers, i64 1 seq_cst
  br label %recheck
recheck:
  %latest = load atomic i64, ptr @pool.state seq_cst, align 8
  %latest.number = lshr i64 %latest, 32
  %still = icmp eq i64 %latest.number, %seen
  br i1 %still, label %sleep, label %wake
sleep:
  call i32 @pthread_cond_wait(ptr @pool.wakeup, ptr @pool.mutex)
  br label %recheck
wake:
  atomicrmw sub ptr @pool.sleepers, i64 1 seq_cst
  call i32 @pthread_mutex_unlock(ptr @pool.mutex)
  br label %done
done:
  ret void
}

; Joins each loop that is open and has a share for it. `argument` is its index.
define internal ptr @pool.worker(ptr %argument) {
entry:
  %own = ptrtoint ptr %argument to i64
  br label %look
look:
  %state = load atomic i64, ptr @pool.state acquire, align 8
  %number = lshr i64 %state, 32
  %threads = load atomic i64, ptr @pool.threads monotonic, align 8
  %wanted = icmp ult i64 %own, %threads
  %open.bit = and i64 %state, u0x80000000
  %open = icmp ne i64 %open.bit, 0
  %welcome = and i1 %wanted, %open
  br i1 %welcome, label %join, label %wait
join:
  %joined = add i64 %state, 1
  %attempt = cmpxchg ptr @pool.state, i64 %state, i64 %joined acq_rel monotonic
  %inside = extractvalue {i64, i1} %attempt, 1
  br i1 %inside, label %work, label %look
work:
  call i32 @fesetenv(ptr @pool.environment) ; to round, and to treat subnormals, as the caller does
  call void @pool.work(i64 %own, i64 %threads)
  atomicrmw sub ptr @pool.state, i64 1 release
  br label %wait
wait:
  %patience = select i1 %wanted, i64 25600, i64 0 ; a few hundred microseconds
  call void @pool.await_loop(i64 %number, i64 %patience)
  br label %look
}

; The number of threads for a loop, the caller included. Starts the workers that are missing, if it can.
define internal i64 @pool.muster(i32 %process, i64 %limit, i64 %count) noinline {
entry:
  %attributes = alloca [128 x i8], align 16
  %signals = alloca [128 x i8], align 16
  %thread = alloca ptr
  %known = load i32, ptr @pool.process
  %ours = icmp eq i32 %known, %process
  br i1 %ours, label %choose, label %reset
reset:
  store i32 %process, ptr @pool.process
  %found = call i64 @cores.default_threads()
  store i64 %found, ptr @pool.default_threads
  store i64 1, ptr @pool.started
  store i64 0, ptr @pool.state
  store i64 0, ptr @pool.sleepers
  call i32 @pthread_mutex_init(ptr @pool.mutex, ptr null)
  call i32 @pthread_cond_init(ptr @pool.wakeup, ptr null)
  br label %choose
choose:
  %default = load i64, ptr @pool.default_threads
  %unlimited = icmp eq i64 %limit, 0
  %allowed = select i1 %unlimited, i64 %default, i64 %limit
  %useful = call i64 @llvm.smin.i64(i64 %allowed, i64 %count)
  %wanted = call i64 @llvm.smin.i64(i64 %useful, i64 256) ; the length of `shares`
  br label %compare
compare:
  %started = load i64, ptr @pool.started
  %short = icmp slt i64 %started, %wanted
  br i1 %short, label %start, label %done
start:
  %argument = inttoptr i64 %started to ptr
  call i32 @pthread_attr_init(ptr %attributes)
  call i32 @pthread_attr_setstacksize(ptr %attributes, i64 8388608) ; 8 MB
  call void @system.block_signals(ptr %signals) ; The worker inherits this, and so takes none of the program's.
  %error = call i32 @pthread_create(ptr %thread, ptr %attributes, ptr @pool.worker, ptr %argument)
  call void @system.restore_signals(ptr %signals)
  call i32 @pthread_attr_destroy(ptr %attributes)
  %running = icmp eq i32 %error, 0
  br i1 %running, label %record, label %done
record:
  %more = add i64 %started, 1
  store i64 %more, ptr @pool.started
  br label %compare
done:
  %threads = call i64 @llvm.smin.i64(i64 %started, i64 %wanted)
  ret i64 %threads
}

; Describes a loop, divides its range, and invites the workers.
define internal void @pool.open(ptr %context, ptr %task, ptr %closure, i64 %count, i64 %threads) {
entry:
  %each = udiv i64 %count, %threads
  %spare = urem i64 %count, %threads
  %fraction = lshr i64 %each, 6
  %least = add i64 %fraction, 1
  %loop.0 = insertvalue %pool.loop poison, ptr %context, 0
  %loop.1 = insertvalue %pool.loop %loop.0, ptr %task, 1
  %loop.2 = insertvalue %pool.loop %loop.1, ptr %closure, 2
  %loop = insertvalue %pool.loop %loop.2, i64 %least, 3
  store %pool.loop %loop, ptr @pool.current
  call i32 @fegetenv(ptr @pool.environment)
  store atomic i64 %threads, ptr @pool.threads monotonic, align 8
  store atomic i32 0, ptr @pool.status monotonic, align 4
  br label %divide
divide:
  %index = phi i64 [0, %entry], [%next, %divide]
  %begin = phi i64 [0, %entry], [%end, %divide]
  %longer = icmp ult i64 %index, %spare
  %extra = zext i1 %longer to i64
  %size = add i64 %each, %extra
  %end = add i64 %begin, %size
  %cursor = getelementptr %pool.share, ptr @pool.shares, i64 %index, i32 0
  %end.slot = getelementptr %pool.share, ptr @pool.shares, i64 %index, i32 1
  store atomic i64 %begin, ptr %cursor monotonic, align 8
  store i64 %end, ptr %end.slot
  %next = add i64 %index, 1
  %more = icmp ult i64 %next, %threads
  br i1 %more, label %divide, label %invite
invite:
  atomicrmw add ptr @pool.state, i64 u0x180000000 seq_cst ; the next number, and open
  %sleepers = load atomic i64, ptr @pool.sleepers seq_cst, align 8
  %all.awake = icmp eq i64 %sleepers, 0
  br i1 %all.awake, label %done, label %wake
wake:
  call i32 @pthread_mutex_lock(ptr @pool.mutex)
  call i32 @pthread_mutex_unlock(ptr @pool.mutex)
  call i32 @pthread_cond_broadcast(ptr @pool.wakeup)
  br label %done
done:
  ret void
}

; Admits no more workers and waits for those inside: spinning, then yielding, then napping.
define internal void @pool.close() {
entry:
  atomicrmw sub ptr @pool.state, i64 u0x80000000 acq_rel
  br label %look
look:
  %looks = phi i64 [0, %entry], [%next, %wait], [%next, %yield], [%next, %nap]
  %state = load atomic i64, ptr @pool.state acquire, align 8
  %inside = and i64 %state, u0x7FFFFFFF
  %empty = icmp eq i64 %inside, 0
  br i1 %empty, label %done, label %wait
wait:
  call void @processor.pause()
  %next = add i64 %looks, 1
  %early = icmp ult i64 %looks, 8000
  br i1 %early, label %look, label %rest
rest:
  %late = icmp ugt i64 %looks, 16000
  br i1 %late, label %nap, label %yield
yield:
  call i32 @sched_yield()
  br label %look
nap:
  call i32 @usleep(i32 50)
  br label %look
done:
  ret void
}

; See `parallel_for` in abi.py.
define i32 @tvmscript_tx_parallel_for(ptr %context, ptr %task, ptr %closure, i64 %count) nounwind {
entry:
  %some = icmp sgt i64 %count, 0
  br i1 %some, label %consider, label %nothing
nothing:
  ret i32 0
consider:
  %limit.slot = getelementptr i8, ptr %context, i64 0 ; Context.THREADS of abi.py
  %limit = load i64, ptr %limit.slot
  %one.thread = icmp eq i64 %limit, 1
  %one.turn = icmp eq i64 %count, 1
  %alone = or i1 %one.thread, %one.turn
  br i1 %alone, label %serial, label %acquire
acquire:
  %process = call i32 @getpid()
  %owner = atomicrmw xchg ptr @pool.owner, i32 %process acquire
  %busy = icmp eq i32 %owner, %process
  br i1 %busy, label %serial, label %muster
muster:
  %threads = call i64 @pool.muster(i32 %process, i64 %limit, i64 %count)
  %several = icmp sgt i64 %threads, 1
  br i1 %several, label %parallel, label %decline
parallel:
  call void @pool.open(ptr %context, ptr %task, ptr %closure, i64 %count, i64 %threads)
  call void @pool.work(i64 0, i64 %threads)
  call void @pool.close()
  %status = load atomic i32, ptr @pool.status monotonic, align 4
  atomicrmw xchg ptr @pool.owner, i32 0 release
  ret i32 %status
decline:
  atomicrmw xchg ptr @pool.owner, i32 0 release
  br label %serial
serial:
  %own.status = call i32 %task(ptr %context, ptr %closure, i64 0, i64 %count)
  ret i32 %own.status
}
