//go:build linux

package main

import (
	"context"
	"fmt"

	"github.com/go-zookeeper/zk"

	"github.com/paddock-zk/paddock/client"
	"github.com/paddock-zk/paddock/recipes/lock"
	"github.com/paddock-zk/paddock/recipes/rwlock"
)

func lockDuels(contenders int) func(context.Context, *bed) ([]duel, error) {
	return func(ctx context.Context, b *bed) ([]duel, error) {
		r, err := b.rates(ctx, contenders,
			ourLock(func(c *client.Client, path string) lock.Locker { return lock.NewFair(c, path) }),
			libraryLock,
			b.curator.recipe("mutex"),
			ourLock(func(c *client.Client, path string) lock.Locker { return rwlock.New(c, path).Writer() }),
			b.curator.recipe("write"),
			ourLock(func(c *client.Client, path string) lock.Locker { return lock.NewSemaphore(c, path, leases) }),
			b.curator.recipe("semaphore"),
			ourLock(func(c *client.Client, path string) lock.Locker { return lock.NewUnfair(c, path) }))
		if err != nil {
			return nil, err
		}
		return []duel{
			{label: ": fair lock", peer: "`zk.Lock`", ours: r[0], theirs: r[1]},
			{label: ": fair lock", peer: "InterProcessMutex", ours: r[0], theirs: r[2]},
			{label: ": write lock", peer: "InterProcessReadWriteLock", ours: r[3], theirs: r[4]},
			{label: fmt.Sprint(": semaphore of ", leases), peer: "InterProcessSemaphoreV2", ours: r[5], theirs: r[6]},
			{label: ": non-fair lock", peer: "our fair lock", ours: r[7], theirs: r[0], informative: true},
		}, nil
	}
}

func ourLock(newLock func(*client.Client, string) lock.Locker) recipe {
	return func(ctx context.Context, t trial) (float64, error) {
		clients, hangUp, err := t.connect(ctx, min(t.size, maxSessions))
		defer hangUp()
		if err != nil {
			return 0, err
		}
		cycles := make([]cycle, t.size)
		for i := range cycles {
			l := newLock(clients[i%len(clients)], t.path)
			cycles[i] = func(ctx context.Context) error {
				hold, err := l.Acquire(ctx)
				if err != nil {
					return err
				}
				return hold.Release(ctx)
			}
		}
		return t.rate(ctx, cycles...)
	}
}

func libraryLock(ctx context.Context, t trial) (float64, error) {
	conns, hangUp, err := t.connectLibrary(min(t.size, maxSessions))
	defer hangUp()
	if err != nil {
		return 0, err
	}
	cycles := make([]cycle, t.size)
	for i := range cycles {
		l := zk.NewLock(conns[i%len(conns)], t.path, zk.WorldACL(zk.PermAll))
		cycles[i] = func(context.Context) error {
			if err := l.Lock(); err != nil {
				return err
			}
			return l.Unlock()
		}
	}
	return t.rate(ctx, cycles...)
}
