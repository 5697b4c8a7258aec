<?xml version="1.0" encoding="UTF-8"?>
<!-- Only a list of jars: Spring's RabbitTemplate, and with it RabbitMQ's Java client. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>batchling</groupId>
  <artifactId>rabbitmq-jars</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.springframework.amqp</groupId>
      <artifactId>spring-rabbit</artifactId>
      <version>4.2.0</version>
    </dependency>
  </dependencies>
</project>
