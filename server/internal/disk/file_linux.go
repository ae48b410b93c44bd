package disk

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"unsafe"
)

const (
	directAlignment = 4096
	// directLimit is the largest write that bypasses the page cache. That saves a third of the time of a small
	// synced write, and nothing on a large one, which is better kept in the cache for readers.
	directLimit = 64 << 10
)

type linuxFile struct {
	*os.File
	direct *os.File // the same file with O_DIRECT, or nil
}

func newFile(f *os.File, mode Mode) File {
	file := &linuxFile{File: f}
	if mode == Update {
		file.direct, _ = os.OpenFile(f.Name(), os.O_WRONLY|syscall.O_DIRECT, 0) // not every file system has it
	}
	return file
}

func (f *linuxFile) WriteAt(p []byte, offset int64) (int, error) {
	address := uintptr(unsafe.Pointer(unsafe.SliceData(p)))
	aligned := (address|uintptr(len(p))|uintptr(offset))%directAlignment == 0
	if f.direct != nil && aligned && len(p) <= directLimit {
		// EINVAL comes from a device with larger blocks.
		if n, err := f.direct.WriteAt(p, offset); !errors.Is(err, syscall.EINVAL) {
			return n, err
		}
	}
	return f.File.WriteAt(p, offset)
}

// Sync leaves out the file's times, which would cost a journal commit. The size is still made durable.
func (f *linuxFile) Sync() error {
	for {
		switch err := syscall.Fdatasync(int(f.Fd())); {
		case err == nil:
			return nil
		case !errors.Is(err, syscall.EINTR):
			return &fs.PathError{Op: "fdatasync", Path: f.Name(), Err: err}
		}
	}
}

func (f *linuxFile) Close() error {
	if f.direct != nil {
		_ = f.direct.Close()
	}
	return f.File.Close()
}
