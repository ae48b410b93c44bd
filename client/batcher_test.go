package client

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

type writeLog [][]byte

func (w *writeLog) Write(p []byte) (int, error) {
	*w = append(*w, slices.Clone(p))
	return len(p), nil
}

func TestBatcherJoinsExpectedFrames(t *testing.T) {
	var writes writeLog
	b := batcher{socket: &writes}
	b.write([]byte("ping"))
	b.expect(2)
	b.write([]byte("create "))
	b.write([]byte("list"))
	if got := string(bytes.Join(writes, []byte("|"))); got != "ping|create list" {
		t.Errorf("the writes are %q", got)
	}
}

func TestBatcherKeepsOrderAndHoldsNothingUnpromised(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var socket, want bytes.Buffer
	b, promised := batcher{socket: &socket}, int32(0)
	for step := range 5000 {
		switch choice := random.Int32N(12); {
		case choice == 0:
			b.flush()
			promised = 0
		case choice < 4:
			b.expect(choice)
			promised += choice
		default:
			frame := bytes.Repeat([]byte{byte(step)}, 1+random.IntN(2<<random.IntN(14)))
			b.write(frame)
			want.Write(frame)
			promised = max(promised-1, 0)
		}
		if held := want.Len() - socket.Len(); held > maxBatch || held > 0 && promised == 0 {
			t.Fatalf("step %d: %d bytes are held for %d frames", step, held, promised)
		}
	}
	if b.flush(); !bytes.Equal(socket.Bytes(), want.Bytes()) {
		t.Error("the bytes differ")
	}
}
