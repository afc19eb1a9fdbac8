; For a processor whose hint for a spinning thread we do not know.
define void @processor.pause() alwaysinline {
  ret void
}
