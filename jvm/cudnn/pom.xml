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
  <artifactId>dflow-cudnn</artifactId>
  <description>The GPU backend, on cuDNN, cuBLAS and NVRTC.</description>

  <properties>
    <cuda.version>13.1-9.19-${javacpp.version}</cuda.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>dflow</groupId>
      <artifactId>dflow-core</artifactId>
      <version>${project.version}</version>
    </dependency>
    <!-- The presets alone. NVIDIA's libraries come from its wheels, or from the system. -->
    <dependency>
      <groupId>org.bytedeco</groupId>
      <artifactId>cuda</artifactId>
      <version>${cuda.version}</version>
    </dependency>
  </dependencies>

  <build>
    <resources>
      <resource><directory>src/main/resources</directory></resource>
      <resource>
        <directory>../notices</directory>
        <includes>
          <include>dflow-cudnn.txt</include>
          <include>licenses/Apache-2.0.txt</include>
          <include>licenses/NVIDIA-headers.txt</include>
        </includes>
        <targetPath>META-INF/dflow-notices</targetPath>
      </resource>
    </resources>
  </build>

  <profiles>
    <profile>
      <id>cuda-linux-x86_64</id>
      <activation>
        <os><name>linux</name><arch>amd64</arch></os>
        <property><name>!dflow.platform</name></property>
      </activation>
      <dependencies>
        <dependency>
          <groupId>org.bytedeco</groupId>
          <artifactId>cuda</artifactId>
          <version>${cuda.version}</version>
          <classifier>linux-x86_64</classifier>
        </dependency>
      </dependencies>
    </profile>
    <profile>
      <id>cuda-chosen-linux-x86_64</id>
      <activation>
        <property><name>dflow.platform</name><value>linux-x86_64</value></property>
      </activation>
      <dependencies>
        <dependency>
          <groupId>org.bytedeco</groupId>
          <artifactId>cuda</artifactId>
          <version>${cuda.version}</version>
          <classifier>linux-x86_64</classifier>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
