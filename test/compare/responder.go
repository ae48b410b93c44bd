//go:build linux

package main

import (
	"net"
	"strconv"

	"github.com/magiconair/properties"

	"github.com/paddock-zk/paddock/internal/wire"
)

// respond answers every request with a fixed success of the usual size. It keeps nothing, and touches the disk only if it
// syncs, so its figures are the limit that the machine and the load generator set.
func respond(configFile string, syncs bool) error {
	config, err := properties.LoadFile(configFile, properties.UTF8)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", loopback(config.GetInt("clientPort", 0)))
	if err != nil {
		return err
	}
	beforeSet := func() {}
	if syncs {
		members := max(config.FilterPrefix("server.").Len(), 1)
		if beforeSet, err = openLogs(config.GetString("dataDir", ""), members); err != nil {
			return err
		}
	}
	names := make([]string, 100)
	for i := range names {
		names[i] = "key-" + strconv.Itoa(i)
	}
	var stat wire.Stat
	path := wire.AppendString(nil, "/paddock-bench-12345678/key-1234")
	bodies := [...][]byte{
		wire.OpCreate:      path,
		wire.OpSync:        path,
		wire.OpSetData:     stat.Append(nil),
		wire.OpGetData:     stat.Append(wire.AppendBytes(nil, make([]byte, usualValue))),
		wire.OpGetChildren: wire.AppendStrings(nil, names),
	}
	for {
		socket, err := listener.Accept()
		if err != nil {
			return err
		}
		go answer(wire.NewConn(socket), bodies[:], beforeSet)
	}
}

// answer borrows the client's framing, which flushes when it runs out of input.
func answer(conn *wire.Conn, bodies [][]byte, beforeSet func()) {
	defer conn.Close()
	if _, err := conn.ReceiveRaw(); err != nil {
		return
	}
	session := wire.ConnectReply{Timeout: int32(sessionTimeout.Milliseconds()), SessionID: 1, Password: make([]byte, wire.PasswordSize)}
	reply := session.Append(nil)
	for {
		conn.SendRaw(reply)
		payload, err := conn.ReceiveRaw()
		if err != nil {
			return
		}
		d := wire.NewDecoder(payload)
		xid, op := d.Int(), uint(d.Int())
		if op == uint(wire.OpSetData) {
			beforeSet()
		}
		var body []byte
		if op < uint(len(bodies)) {
			body = bodies[op]
		}
		reply = wire.AppendReply(reply[:0], wire.ReplyHeader{Xid: xid}, body)
	}
}
