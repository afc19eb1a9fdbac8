; The heap for temporaries, over `malloc`.
;
; `malloc` maps a large block afresh each time, and the page faults can cost more than the kernel that uses it.
; So a few large blocks are kept for reuse. A thread that finds the list locked tries for a moment and then
; goes to `malloc`: nothing waits, not even the child of a fork whose parent held the lock.
;
; A block is aligned to 64 bytes. The 16 bytes below it hold what `malloc` returned, and then the block's size.

@heap.locked = internal global i32 0, align 64
@heap.count = internal global i64 0
@heap.bytes = internal global i64 0
@heap.blocks = internal global [64 x ptr] zeroinitializer ; oldest first

declare ptr @malloc(i64)
declare void @free(ptr)
declare ptr @memmove(ptr, ptr, i64)

define internal i1 @heap.try_lock() noinline {
entry:
  br label %try
try:
  %tries = phi i32 [0, %entry], [%next, %try]
  %was = atomicrmw xchg ptr @heap.locked, i32 1 acquire
  %held = icmp ne i32 %was, 0
  %next = add i32 %tries, 1
  %patient = icmp ult i32 %next, 200
  %again = and i1 %held, %patient
  br i1 %again, label %try, label %done
done:
  %taken = xor i1 %held, true
  ret i1 %taken
}

define internal i64 @heap.size(ptr %block) alwaysinline {
  %slot = getelementptr i8, ptr %block, i64 -8
  %size = load i64, ptr %slot
  ret i64 %size
}

define internal void @heap.free(ptr %block) alwaysinline {
  %slot = getelementptr i8, ptr %block, i64 -16
  %raw = load ptr, ptr %slot
  call void @free(ptr %raw)
  ret void
}

; Takes the block at `index` out of the list, which is locked.
define internal ptr @heap.remove(i64 %index) noinline {
  %slot = getelementptr ptr, ptr @heap.blocks, i64 %index
  %block = load ptr, ptr %slot
  %count = load i64, ptr @heap.count
  %fewer = sub i64 %count, 1
  store i64 %fewer, ptr @heap.count
  %rest = getelementptr ptr, ptr %slot, i64 1
  %later = sub i64 %fewer, %index
  %length = mul i64 %later, 8
  call ptr @memmove(ptr %slot, ptr %rest, i64 %length)
  %size = call i64 @heap.size(ptr %block)
  %bytes = load i64, ptr @heap.bytes
  %less = sub i64 %bytes, %size
  store i64 %less, ptr @heap.bytes
  ret ptr %block
}

; The smallest kept block of one to four times `size`, and of those the newest; or null.
define internal ptr @heap.reuse(i64 %size) {
entry:
  %locked = call i1 @heap.try_lock()
  br i1 %locked, label %search, label %none
none:
  ret ptr null
search:
  %count = load i64, ptr @heap.count
  %most = mul i64 %size, 4
  br label %next
next:
  %index = phi i64 [0, %search], [%following, %compare]
  %best = phi i64 [-1, %search], [%new.best, %compare]
  %limit = phi i64 [%most, %search], [%new.limit, %compare]
  %more = icmp ult i64 %index, %count
  br i1 %more, label %compare, label %decide
compare:
  %slot = getelementptr ptr, ptr @heap.blocks, i64 %index
  %candidate = load ptr, ptr %slot
  %room = call i64 @heap.size(ptr %candidate)
  %enough = icmp uge i64 %room, %size
  %snug = icmp ule i64 %room, %limit
  %better = and i1 %enough, %snug
  %new.best = select i1 %better, i64 %index, i64 %best
  %new.limit = select i1 %better, i64 %room, i64 %limit
  %following = add i64 %index, 1
  br label %next
decide:
  %found = icmp sge i64 %best, 0
  br i1 %found, label %take, label %unlock
take:
  %taken = call ptr @heap.remove(i64 %best)
  br label %unlock
unlock:
  %block = phi ptr [null, %decide], [%taken, %take]
  store atomic i32 0, ptr @heap.locked release, align 4
  ret ptr %block
}

; Null if `size` is negative, or if there is no memory.
define ptr @tvmscript_tx_allocate(i64 %wanted) nounwind {
entry:
  %negative = icmp slt i64 %wanted, 0
  br i1 %negative, label %fail, label %classify
classify:
  %large = icmp uge i64 %wanted, 65536 ; 64 KB: `malloc` is quick for less
  br i1 %large, label %search, label %fresh
search:
  %kept = call ptr @heap.reuse(i64 %wanted)
  %missing = icmp eq ptr %kept, null
  br i1 %missing, label %widen, label %reuse
reuse:
  ret ptr %kept
widen: ; by an eighth, so that a size which grows a little with each call still finds its block
  %spare = lshr i64 %wanted, 3
  %roomy = add i64 %wanted, %spare
  %keepable = icmp ule i64 %roomy, 268435456 ; 256 MB: the most that is kept
  %widened = select i1 %keepable, i64 %roomy, i64 %wanted
  br label %fresh
fresh:
  %size = phi i64 [%wanted, %classify], [%widened, %widen]
  %padded = add i64 %size, 80 ; room for the header and for aligning
  %raw = call ptr @malloc(i64 %padded)
  %refused = icmp eq ptr %raw, null
  br i1 %refused, label %fail, label %align
align:
  %address = ptrtoint ptr %raw to i64
  %beyond = add i64 %address, 79
  %aligned = and i64 %beyond, -64
  %gap = sub i64 %aligned, %address
  %block = getelementptr i8, ptr %raw, i64 %gap
  %raw.slot = getelementptr i8, ptr %block, i64 -16
  store ptr %raw, ptr %raw.slot
  %size.slot = getelementptr i8, ptr %block, i64 -8
  store i64 %size, ptr %size.slot
  ret ptr %block
fail:
  ret ptr null
}

; Keeps a large block, in place of the oldest ones if need be. Ignores null.
define void @tvmscript_tx_release(ptr %block) nounwind {
entry:
  %null = icmp eq ptr %block, null
  br i1 %null, label %done, label %classify
classify:
  %size = call i64 @heap.size(ptr %block)
  %large = icmp uge i64 %size, 65536 ; 64 KB: `malloc` is quick for less
  %modest = icmp ule i64 %size, 268435456 ; 256 MB: the most that is kept
  %worthwhile = and i1 %large, %modest
  br i1 %worthwhile, label %lock, label %free
lock:
  %locked = call i1 @heap.try_lock()
  br i1 %locked, label %measure, label %free
measure:
  %count = load i64, ptr @heap.count
  %bytes = load i64, ptr @heap.bytes
  %total = add i64 %bytes, %size
  %too.many = icmp eq i64 %count, 64 ; the length of the list
  %too.much = icmp ugt i64 %total, 268435456 ; 256 MB: the most that is kept
  %full = or i1 %too.many, %too.much
  br i1 %full, label %evict, label %keep
evict:
  %oldest = call ptr @heap.remove(i64 0)
  call void @heap.free(ptr %oldest)
  br label %measure
keep:
  %slot = getelementptr ptr, ptr @heap.blocks, i64 %count
  store ptr %block, ptr %slot
  %more = add i64 %count, 1
  store i64 %more, ptr @heap.count
  store i64 %total, ptr @heap.bytes
  store atomic i32 0, ptr @heap.locked release, align 4
  br label %done
free:
  call void @heap.free(ptr %block)
  br label %done
done:
  ret void
}
