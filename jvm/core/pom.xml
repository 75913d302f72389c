<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0"
         xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 http://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>dflow</groupId>
    <artifactId>dflow-parent</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>dflow-core</artifactId>
  <description>The Java API, the graph, its gradient and the backend interface.</description>

  <dependencies>
    <dependency>
      <groupId>org.bytedeco</groupId>
      <artifactId>javacpp</artifactId>
      <version>${javacpp.version}</version>
    </dependency>
    <dependency>
      <groupId>org.bytedeco</groupId>
      <artifactId>javacpp</artifactId>
      <version>${javacpp.version}</version>
      <classifier>${native.platform}</classifier>
    </dependency>
    <dependency>
      <groupId>com.google.code.gson</groupId>
      <artifactId>gson</artifactId>
      <version>2.13.2</version>
    </dependency>
  </dependencies>

  <build>
    <resources>
      <!-- The table of node kinds, which Python reads too. -->
      <resource>
        <directory>../../dflow/_blueprint</directory>
        <includes>
          <include>kinds.json</include>
        </includes>
        <targetPath>dflow/internal/table</targetPath>
      </resource>
      <!-- Python and Java read the one rule for what memory is free. -->
      <resource>
        <directory>../../dflow/_base</directory>
        <includes><include>memory.json</include></includes>
        <targetPath>dflow/internal/backend</targetPath>
      </resource>
      <resource>
        <directory>../notices</directory>
        <includes>
          <include>dflow-core.txt</include>
          <include>licenses/Apache-2.0.txt</include>
        </includes>
        <targetPath>META-INF/dflow-notices</targetPath>
      </resource>
    </resources>
  </build>
</project>
