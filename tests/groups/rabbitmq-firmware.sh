# shellcheck shell=bash
# about: the AMQP firmware under QEMU against real RabbitMQ, its size, and that it links nothing of Kafka
# default: no

need_rabbitmq
need_rabbitmq_clients
need_qemu
test_target rabbitmq_amqp --nocapture firmware::
