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
  <artifactId>dflow-native</artifactId>
  <packaging>pom</packaging>
  <description>dflow's C kernels, in one jar for each platform.</description>

  <properties>
    <!-- The platforms to compile for, separated by commas. -->
    <kernel.platforms>${native.platform}</kernel.platforms>
    <kernel.folders>${project.build.directory}/platforms</kernel.folders>
  </properties>

  <build>
    <plugins>
      <plugin>
        <groupId>org.codehaus.mojo</groupId>
        <artifactId>exec-maven-plugin</artifactId>
        <version>3.5.0</version>
        <executions>
          <execution>
            <id>kernels</id>
            <phase>generate-resources</phase>
            <goals><goal>exec</goal></goals>
            <configuration>
              <executable>${python}</executable>
              <arguments>
                <argument>${project.basedir}/../cpu/build_kernels.py</argument>
                <argument>${kernel.platforms}</argument>
                <argument>${java.home}</argument>
                <argument>${kernel.folders}</argument>
              </arguments>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <!-- These jars are made early, since `mvn test` stops before the package phase. -->
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <configuration><skipIfEmpty>true</skipIfEmpty></configuration>
        <executions>
          <execution>
            <id>linux-x86_64</id>
            <phase>compile</phase>
            <goals><goal>jar</goal></goals>
            <configuration>
              <classifier>linux-x86_64</classifier>
              <classesDirectory>${kernel.folders}/linux-x86_64</classesDirectory>
            </configuration>
          </execution>
          <execution>
            <id>linux-arm64</id>
            <phase>compile</phase>
            <goals><goal>jar</goal></goals>
            <configuration>
              <classifier>linux-arm64</classifier>
              <classesDirectory>${kernel.folders}/linux-arm64</classesDirectory>
            </configuration>
          </execution>
          <execution>
            <id>macosx-arm64</id>
            <phase>compile</phase>
            <goals><goal>jar</goal></goals>
            <configuration>
              <classifier>macosx-arm64</classifier>
              <classesDirectory>${kernel.folders}/macosx-arm64</classesDirectory>
            </configuration>
          </execution>
          <execution>
            <id>windows-x86_64</id>
            <phase>compile</phase>
            <goals><goal>jar</goal></goals>
            <configuration>
              <classifier>windows-x86_64</classifier>
              <classesDirectory>${kernel.folders}/windows-x86_64</classesDirectory>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
