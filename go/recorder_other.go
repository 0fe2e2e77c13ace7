//go:build !linux

package vigil

import "errors"

type recorder struct{ isOwn, hasHeap, isLost bool }

func join(bool) *recorder { return nil }

func launch([]string) (*recorder, error) { return nil, errors.New("Vigil runs only on Linux") }

func monotonicTime() int64 { return 0 }

func (*recorder) mark(moment, string) {}
func (*recorder) sync()               {}
func (*recorder) stop()               {}
func (*recorder) close()              {}
