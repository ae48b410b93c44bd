//go:build linux

package main

import (
	"context"
	"fmt"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"

	"github.com/paddock-zk/paddock/client"
	"github.com/paddock-zk/paddock/internal/contender"
	"github.com/paddock-zk/paddock/recipes/lock"
	"github.com/paddock-zk/paddock/recipes/rwlock"
)

// contenders gives each of a trial's contenders a cycle that acquires and releases. The caller must hang up, even after
// an error.
type contenders func(context.Context, trial) (cycles []cycle, hangUp func(), err error)

var (
	fair      = ourLock(func(c *client.Client, path string, _ int) lock.Locker { return lock.NewFair(c, path) })
	unfair    = ourLock(func(c *client.Client, path string, _ int) lock.Locker { return lock.NewUnfair(c, path) })
	writeLock = ourLock(func(c *client.Client, path string, _ int) lock.Locker { return rwlock.New(c, path).Writer() })
	semaphore = ourLock(func(c *client.Client, path string, _ int) lock.Locker { return lock.NewSemaphore(c, path, leases) })
	// mostlyReaders has one writer in eight.
	mostlyReaders = ourLock(func(c *client.Client, path string, number int) lock.Locker {
		if number%8 == 0 {
			return rwlock.New(c, path).Writer()
		}
		return rwlock.New(c, path).Reader()
	})
)

func lockDuels(size int) func(context.Context, *bed) ([]duel, error) {
	return func(ctx context.Context, b *bed) ([]duel, error) {
		r, err := b.rates(ctx, size, looping(fair), looping(libraryLock), b.curator.recipe("mutex"),
			looping(writeLock), b.curator.recipe("write"), looping(semaphore), b.curator.recipe("semaphore"), looping(unfair),
			looping(mostlyReaders), b.curator.recipe("read"))
		if err != nil {
			return nil, err
		}
		return []duel{
			{label: ": fair lock", peer: "`zk.Lock`", ours: r[0], theirs: r[1]},
			{label: ": fair lock", peer: "InterProcessMutex", ours: r[0], theirs: r[2]},
			{label: ": write lock", peer: "InterProcessReadWriteLock", ours: r[3], theirs: r[4]},
			{label: ": seven readers to a writer", peer: "InterProcessReadWriteLock", ours: r[8], theirs: r[9]},
			{label: fmt.Sprint(": semaphore of ", leases), peer: "InterProcessSemaphoreV2", ours: r[5], theirs: r[6]},
			{label: ": non-fair lock", peer: "our fair lock", ours: r[7], theirs: r[0], informative: true},
		}, nil
	}
}

func handoffDuels(ctx context.Context, b *bed) (duels []duel, err error) {
	for _, size := range []int{200, 2000} {
		r, err := b.rates(ctx, size, draining(fair, contender.Mutex, 1), draining(libraryLock, contender.Mutex, 1),
			draining(writeLock, contender.Write, 1), draining(semaphore, contender.Lease(leases), leases))
		if err != nil {
			return nil, err
		}
		queue := fmt.Sprintf(" in a queue of %d: ", size)
		duels = append(duels,
			duel{label: queue + "fair lock", peer: "`zk.Lock`", unit: seconds, ours: 1 / r[0], theirs: 1 / r[1]},
			duel{label: queue + "write lock", unit: seconds, ours: 1 / r[2]},
			duel{label: fmt.Sprint(queue, "semaphore of ", leases), unit: seconds, ours: 1 / r[3]})
	}
	return duels, nil
}

// looping has each contender join the queue again after its turn.
func looping(join contenders) recipe {
	return func(ctx context.Context, t trial) (float64, error) {
		cycles, hangUp, err := join(ctx, t)
		defer hangUp()
		if err != nil {
			return 0, err
		}
		return t.rate(ctx, cycles...)
	}
}

// draining lines the contenders up behind nodes that fill the lock's places, and times one turn of each.
func draining(join contenders, marker string, places int) recipe {
	return func(ctx context.Context, t trial) (float64, error) {
		cycles, hangUp, err := join(ctx, t)
		defer hangUp()
		if err != nil {
			return 0, err
		}
		holders, leave, err := t.connect(ctx, 1)
		defer leave()
		for i := 0; i < places && err == nil; i++ {
			_, err = holders[0].Create(ctx, t.path+"/first"+marker, nil, client.EphemeralSequential, client.WithParents(client.Persistent))
		}
		if err != nil {
			return 0, err
		}
		turns, ctx := errgroup.WithContext(ctx)
		for _, turn := range cycles {
			turns.Go(func() error { return turn(ctx) })
		}
		for queued := 0; queued < places+t.size; time.Sleep(time.Second) { // and for the last to set their watches
			_, stat, err := holders[0].Get(ctx, t.path)
			if err != nil {
				return 0, err
			}
			queued = int(stat.NumChildren)
		}
		began := time.Now()
		leave()
		err = turns.Wait()
		return float64(t.size) / time.Since(began).Seconds(), err
	}
}

func ourLock(newLock func(c *client.Client, path string, number int) lock.Locker) contenders {
	return func(ctx context.Context, t trial) (cycles []cycle, hangUp func(), err error) {
		clients, hangUp, err := t.connect(ctx, min(t.size, maxSessions))
		for i := 0; i < t.size && err == nil; i++ {
			l := newLock(clients[i%len(clients)], t.path, i)
			cycles = append(cycles, func(ctx context.Context) error {
				hold, err := l.Acquire(ctx)
				if err != nil {
					return err
				}
				return hold.Release(ctx)
			})
		}
		return cycles, hangUp, err
	}
}

func libraryLock(_ context.Context, t trial) (cycles []cycle, hangUp func(), err error) {
	conns, hangUp, err := t.connectLibrary(min(t.size, maxSessions))
	for i := 0; i < t.size && err == nil; i++ {
		l := zk.NewLock(conns[i%len(conns)], t.path, zk.WorldACL(zk.PermAll))
		cycles = append(cycles, func(context.Context) error {
			if err := l.Lock(); err != nil {
				return err
			}
			return l.Unlock()
		})
	}
	return cycles, hangUp, err
}
