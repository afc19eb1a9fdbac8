; A container's CPU quota, from Linux's control groups. runtime/cores.py reads the same files for Python.
;
; Each line of /proc/self/cgroup is `id:controllers:group`; that of version 2 has no controllers. Every group
; above a process limits it too. A container may see its own group as the root, and the rest of the path not at all.

@read = private constant [3 x i8] c"re\00"
@path = private constant [10 x i8] c"%s%s%s/%s\00"
@numbers = private constant [10 x i8] c"%lld %lld\00"
@separators = private constant [3 x i8] c":,\00"
@newline = private constant [2 x i8] c"\0A\00"
@cpu = private constant [4 x i8] c"cpu\00"
@v1.folder = private constant [5 x i8] c"/cpu\00"
@v1.quota = private constant [17 x i8] c"cpu.cfs_quota_us\00"
@v1.period = private constant [18 x i8] c"cpu.cfs_period_us\00"
@v2.folder = private constant [1 x i8] c"\00"
@v2.max = private constant [8 x i8] c"cpu.max\00"

declare ptr @fopen(ptr, ptr)
declare ptr @fgets(ptr, i32, ptr)
declare i32 @fscanf(ptr, ptr, ...)
declare i32 @fclose(ptr)
declare i32 @snprintf(ptr, i64, ptr, ...)
declare ptr @strchr(ptr, i32)
declare ptr @strrchr(ptr, i32)
declare ptr @strsep(ptr, ptr)
declare i32 @strcmp(ptr, ptr)

; Reads up to two numbers from a file of a group. What is missing or is `max` is not stored.
define internal void @read_numbers(ptr %root, ptr %folder, ptr %group, ptr %name, ptr %first, ptr %second) {
entry:
  %path = alloca [1024 x i8]
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %path, i64 1024, ptr @path, ptr %root, ptr %folder, ptr %group, ptr %name)
  %file = call ptr @fopen(ptr %path, ptr @read)
  %missing = icmp eq ptr %file, null
  br i1 %missing, label %done, label %scan
scan:
  call i32 (ptr, ptr, ...) @fscanf(ptr %file, ptr @numbers, ptr %first, ptr %second)
  call i32 @fclose(ptr %file)
  br label %done
done:
  ret void
}

; Lowers `cores` to the quota of `group` and of each group above it, rounded up. Overwrites `group`.
define internal void @apply_quotas(ptr %root, ptr %folder, ptr %group, ptr %cores) {
entry:
  %quota.slot = alloca i64
  %period.slot = alloca i64
  br label %read
read:
  store i64 0, ptr %quota.slot
  store i64 0, ptr %period.slot
  call void @read_numbers(ptr %root, ptr %folder, ptr %group, ptr @v2.max, ptr %quota.slot, ptr %period.slot)
  call void @read_numbers(ptr %root, ptr %folder, ptr %group, ptr @v1.quota, ptr %quota.slot, ptr %period.slot)
  call void @read_numbers(ptr %root, ptr %folder, ptr %group, ptr @v1.period, ptr %period.slot, ptr %quota.slot)
  %quota = load i64, ptr %quota.slot
  %period = load i64, ptr %period.slot
  %least = call i64 @llvm.smin.i64(i64 %quota, i64 %period)
  %limited = icmp sgt i64 %least, 0
  br i1 %limited, label %lower, label %climb
lower:
  %less = sub i64 %quota, 1
  %whole = udiv i64 %less, %period
  %share = add i64 %whole, 1
  %before = load i64, ptr %cores
  %after = call i64 @llvm.smin.i64(i64 %before, i64 %share)
  store i64 %after, ptr %cores
  br label %climb
climb:
  %slash = call ptr @strrchr(ptr %group, i32 47) ; '/'
  %at.root = icmp eq ptr %slash, null
  br i1 %at.root, label %done, label %shorten
shorten:
  store i8 0, ptr %slash
  br label %read
done:
  ret void
}

; Whether `cpu` is among the words of `id:controllers`. Overwrites that text.
define internal i1 @controls_cpu(ptr %words) {
entry:
  %cursor = alloca ptr
  store ptr %words, ptr %cursor
  br label %next
next:
  %word = call ptr @strsep(ptr %cursor, ptr @separators)
  %ended = icmp eq ptr %word, null
  br i1 %ended, label %done, label %compare
compare:
  %order = call i32 @strcmp(ptr %word, ptr @cpu)
  %equal = icmp eq i32 %order, 0
  br i1 %equal, label %done, label %next
done:
  %found = xor i1 %ended, true
  ret i1 %found
}

; The quota in cores of the groups that the file `membership` lists, under the folder `root`; 2**31 if none.
define i64 @cgroup.quota(ptr %membership, ptr %root) {
entry:
  %line = alloca [1024 x i8]
  %cursor = alloca ptr
  %cores = alloca i64
  store i64 u0x80000000, ptr %cores
  %file = call ptr @fopen(ptr %membership, ptr @read)
  %missing = icmp eq ptr %file, null
  br i1 %missing, label %done, label %next
next:
  %got = call ptr @fgets(ptr %line, i32 1024, ptr %file)
  %ended = icmp eq ptr %got, null
  br i1 %ended, label %close, label %find.first
find.first:
  %first.colon = call ptr @strchr(ptr %line, i32 58) ; ':'
  %no.first = icmp eq ptr %first.colon, null
  br i1 %no.first, label %next, label %find.second
find.second:
  %controllers = getelementptr i8, ptr %first.colon, i64 1
  %second.colon = call ptr @strchr(ptr %controllers, i32 58)
  %no.second = icmp eq ptr %second.colon, null
  br i1 %no.second, label %next, label %split
split:
  store i8 0, ptr %second.colon
  %rest = getelementptr i8, ptr %second.colon, i64 1
  store ptr %rest, ptr %cursor
  %group = call ptr @strsep(ptr %cursor, ptr @newline)
  %is.v2 = icmp eq ptr %second.colon, %controllers
  %is.v1 = call i1 @controls_cpu(ptr %line)
  %matters = or i1 %is.v1, %is.v2
  br i1 %matters, label %apply, label %next
apply:
  %folder = select i1 %is.v2, ptr @v2.folder, ptr @v1.folder
  call void @apply_quotas(ptr %root, ptr %folder, ptr %group, ptr %cores)
  br label %next
close:
  call i32 @fclose(ptr %file)
  br label %done
done:
  %quota = load i64, ptr %cores
  ret i64 %quota
}
