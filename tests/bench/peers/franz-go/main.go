// `batchling perf`, done with franz-go: the same flags and the same line of JSON.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	sampleEvery = 1024
	keyBytes    = 10
	// franz-go refuses a record that does not fit its batch size, so that is raised to fit.
	batchOverhead = 1024
)

var (
	brokers    = flag.String("b", "", "the brokers")
	topic      = flag.String("t", "", "the topic")
	records    = flag.Int("records", 0, "how many records to send")
	size       = flag.Int("size", 0, "the bytes in each value")
	keyCount   = flag.Int("keys", 0, "how many different keys; 0 for none")
	threads    = flag.Int("threads", 1, "how many goroutines send")
	_          = flag.Bool("json", true, "the output is always JSON")
	properties []string
)

// The client calls promises one at a time, so they share these without a lock.
var (
	acknowledged int
	latencies    []time.Duration
)

// Reusing records spares the garbage collector.
var pool = sync.Pool{New: func() any { return new(kgo.Record) }}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func option(property string) kgo.Opt {
	name, value, _ := strings.Cut(property, "=")
	number := must(strconv.Atoi(value))
	switch name {
	case "batch.size":
		return kgo.ProducerBatchMaxBytes(int32(max(number, *size+batchOverhead)))
	case "buffer.memory":
		return kgo.MaxBufferedRecords(number / (keyBytes + *size))
	case "linger.ms":
		return kgo.ProducerLinger(time.Duration(number) * time.Millisecond)
	}
	log.Fatalf("%s has no franz-go option here", name)
	return nil
}

func settle(record *kgo.Record, err error) {
	if err != nil {
		log.Fatal("a record failed: ", err)
	}
	acknowledged++
	pool.Put(record)
}

func send(client *kgo.Client, count int, keys [][]byte, value []byte) {
	for index := range count {
		record := pool.Get().(*kgo.Record)
		*record = kgo.Record{Value: value}
		if len(keys) > 0 {
			record.Key = keys[index%len(keys)]
		}
		promise := settle
		if index%sampleEvery == 0 {
			sent := time.Now()
			promise = func(record *kgo.Record, err error) {
				latencies = append(latencies, time.Since(sent))
				settle(record, err)
			}
		}
		client.Produce(context.Background(), record, promise)
	}
}

func main() {
	flag.Func("X", "a Kafka property, as name=value", func(property string) error {
		properties = append(properties, property)
		return nil
	})
	flag.Parse()
	keys := make([][]byte, *keyCount)
	for key := range keys {
		keys[key] = fmt.Appendf(nil, "%0*d", keyBytes, key)
	}
	value := make([]byte, *size)
	for at := range value {
		value[at] = byte('a' + at%26)
	}
	// Idempotence and acks=all are the defaults.
	options := []kgo.Opt{
		kgo.SeedBrokers(strings.Split(*brokers, ",")...),
		kgo.DefaultProduceTopic(*topic),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.DisableClientMetrics(),
	}
	for _, property := range properties {
		options = append(options, option(property))
	}

	started := time.Now()
	client := must(kgo.NewClient(options...))
	var senders sync.WaitGroup
	for thread := range *threads {
		senders.Go(func() { send(client, (*records+thread) / *threads, keys, value) })
	}
	senders.Wait()
	must(0, client.Flush(context.Background()))
	report(time.Since(started).Seconds())
}

func report(seconds float64) {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	slices.Sort(latencies)
	percentile := func(rank int) int64 { return latencies[(len(latencies)-1)*rank/100].Microseconds() }
	count := float64(acknowledged)
	fmt.Printf(`{"records":%d,"seconds":%.3f,"records_per_second":%.0f,"cpu_ns_per_record":%.1f,`+
		`"peak_rss_bytes":%d,"latency_us":{"p50":%d,"p99":%d,"max":%d}}`+"\n",
		acknowledged, seconds, count/seconds, float64(usage.Utime.Nano()+usage.Stime.Nano())/count,
		usage.Maxrss*1024, percentile(50), percentile(99), percentile(100))
}
