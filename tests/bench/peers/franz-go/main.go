// The job, done with franz-go. tests/bench/workload describes the job and the report.
package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"iter"
	"log"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const keyBytes = 10

var job struct {
	Broker, Corpus, Style, Codec                   string
	Topics                                         []string
	Headers                                        [][2]string
	Values, Keys, Threads, Window, Records, Stride int
	Level                                          int
	Defaults                                       bool
	Seconds                                        float64
	CaFile                                         string        `json:"ca_file"`
	ValueBytes                                     int           `json:"value_bytes"`
	BatchBytes                                     int32         `json:"batch_bytes"`
	MemoryBytes                                    int           `json:"memory_bytes"`
	LingerMs                                       time.Duration `json:"linger_ms"`
	PauseMs                                        time.Duration `json:"pause_ms"`
	WarmUpSeconds                                  float64       `json:"warm_up_seconds"`
}

type event struct {
	Time   uint64  `json:"time"`
	Device string  `json:"device"`
	Metric string  `json:"metric"`
	Value  float64 `json:"value"`
	Ok     bool    `json:"ok"`
}

var (
	keys, values [][]byte
	events       []event
	headers      []kgo.RecordHeader
	// Reusing records spares the garbage collector.
	pool = sync.Pool{New: func() any { return new(kgo.Record) }}
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func load() (corpusBytes int) {
	corpus := must(os.ReadFile(job.Corpus))
	for at := range min(job.Values, len(corpus)/job.ValueBytes) {
		values = append(values, corpus[at*job.ValueBytes:][:job.ValueBytes])
	}
	if job.Style == "typed" {
		decoder := json.NewDecoder(bytes.NewReader(corpus))
		events = make([]event, len(values))
		for at := range events {
			must(0, decoder.Decode(&events[at]))
		}
	}
	keys = make([][]byte, max(job.Keys, 1))
	for key := range job.Keys {
		keys[key] = fmt.Appendf(nil, "%0*d", keyBytes, key)
	}
	for _, header := range job.Headers {
		headers = append(headers, kgo.RecordHeader{Key: header[0], Value: []byte(header[1])})
	}
	return len(corpus)
}

// Idempotence and acks=all are the defaults.
func connect() *kgo.Client {
	options := []kgo.Opt{kgo.SeedBrokers(job.Broker), kgo.DisableClientMetrics()}
	if !job.Defaults {
		codecs := map[string]kgo.CompressionCodec{
			"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
			"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
		}
		codec := codecs[job.Codec]
		if job.Level != 0 {
			codec = codec.WithLevel(job.Level)
		}
		options = append(options,
			kgo.ProducerBatchCompression(codec),
			kgo.MaxBufferedRecords(job.MemoryBytes/(keyBytes+job.ValueBytes)),
			kgo.ProducerLinger(job.LingerMs*time.Millisecond))
		// Trades some memory for less collecting, as a busy Go service would.
		debug.SetGCPercent(400)
	}
	if job.BatchBytes > 0 {
		options = append(options, kgo.ProducerBatchMaxBytes(job.BatchBytes))
	}
	if job.Style == "transactions" {
		options = append(options, kgo.TransactionalID(job.Topics[0]))
	}
	if job.CaFile != "" {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(must(os.ReadFile(job.CaFile)))
		options = append(options, kgo.DialTLSConfig(&tls.Config{RootCAs: roots}))
	}
	return must(kgo.NewClient(options...))
}

func share(limit int, deadline time.Time, taken *atomic.Int64) iter.Seq[*kgo.Record] {
	return func(yield func(*kgo.Record) bool) {
		var count, topic, key, value int
		for count < limit && (count == 0 || time.Now().Before(deadline)) {
			for end := min(limit, count+job.Stride); count < end; count++ {
				record := pool.Get().(*kgo.Record)
				*record = kgo.Record{Topic: job.Topics[topic], Key: keys[key], Value: values[value], Headers: headers}
				if events != nil {
					record.Value = must(json.Marshal(&events[value]))
				}
				yield(record)
				topic, key, value = turn(topic, len(job.Topics)), turn(key, len(keys)), turn(value, len(values))
			}
		}
		taken.Add(int64(count))
	}
}

func turn(place, count int) int {
	if place+1 == count {
		return 0
	}
	return place + 1
}

func settle(record *kgo.Record, err error) { pool.Put(must(record, err)) }

// Go has no futures. Outcomes come over a channel, and one is taken for each record past the window.
func sendAwaiting(client *kgo.Client, records iter.Seq[*kgo.Record]) {
	outcomes, waiting := make(chan *kgo.Record, job.Window), 0
	promise := func(record *kgo.Record, err error) { outcomes <- must(record, err) }
	for record := range records {
		if waiting == job.Window {
			pool.Put(<-outcomes)
		} else {
			waiting++
		}
		client.Produce(context.Background(), record, promise)
	}
}

func sendTransactions(client *kgo.Client, records iter.Seq[*kgo.Record]) {
	open := 0
	commit := func() {
		must(0, client.Flush(context.Background()))
		must(0, client.EndTransaction(context.Background(), kgo.TryCommit))
		open = 0
	}
	for record := range records {
		if open == 0 {
			must(0, client.BeginTransaction())
		}
		client.Produce(context.Background(), record, settle)
		if open++; open == job.Stride {
			commit()
		}
	}
	if open > 0 {
		commit()
	}
}

func pass(client *kgo.Client, seconds float64, pause time.Duration) (records int64, latencies []time.Duration) {
	deadline := time.Now().Add(time.Duration(seconds * 1e9))
	var senders sync.WaitGroup
	var taken atomic.Int64
	for thread := range job.Threads {
		records := share((job.Records+thread)/job.Threads, deadline, &taken)
		senders.Go(func() {
			switch job.Style {
			case "awaiting":
				sendAwaiting(client, records)
			case "transactions":
				sendTransactions(client, records)
			case "one-at-a-time":
				for record := range records {
					time.Sleep(pause)
					sent := time.Now()
					settle(client.ProduceSync(context.Background(), record).First())
					latencies = append(latencies, time.Since(sent))
				}
			default:
				for record := range records {
					client.Produce(context.Background(), record, settle)
				}
			}
		})
	}
	senders.Wait()
	must(0, client.Flush(context.Background()))
	return taken.Load(), latencies
}

// Reads every partition from its start, with no group. CRCs are checked by default.
func consume() (records int64, read int) {
	debug.SetGCPercent(400)
	client := must(kgo.NewClient(kgo.SeedBrokers(job.Broker), kgo.DisableClientMetrics(), kgo.ConsumeTopics(job.Topics[0])))
	for records < int64(job.Records) {
		fetches := client.PollFetches(context.Background())
		must(fetches, fetches.Err()).EachRecord(func(record *kgo.Record) {
			records++
			read += len(record.Key) + len(record.Value)
		})
	}
	return records, read
}

func usage() (cpuNs, peakBytes int64) {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return usage.Utime.Nano() + usage.Stime.Nano(), usage.Maxrss * 1024
}

func main() {
	must(0, json.Unmarshal([]byte(os.Args[1]), &job))
	corpusBytes := load()
	report := map[string]any{}

	started := time.Now()
	cpuBefore, _ := usage()
	var records int64
	var latencies []time.Duration
	if job.Style == "consume" {
		records, report["bytes"] = consume()
	} else {
		client := connect()
		if job.WarmUpSeconds > 0 {
			report["warm_up_records"], _ = pass(client, job.WarmUpSeconds, 0)
			started = time.Now()
			cpuBefore, _ = usage()
		}
		records, latencies = pass(client, job.Seconds, job.PauseMs*time.Millisecond)
	}
	report["records_per_second"] = float64(records) / time.Since(started).Seconds()
	cpuAfter, peakBytes := usage()

	report["records"] = records
	report["cpu_ns_per_record"] = float64(cpuAfter-cpuBefore) / float64(records)
	report["peak_rss_bytes"] = peakBytes - int64(corpusBytes)
	if latencies != nil {
		slices.Sort(latencies)
		percentile := func(rank int) float64 { return latencies[(len(latencies)-1)*rank/100].Seconds() * 1e6 }
		report["latency_us"] = map[string]float64{"p50": percentile(50), "p99": percentile(99)}
	}
	must(0, json.NewEncoder(os.Stdout).Encode(report))
}
